import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { type Access, FREE, ORDINARY, READ_ONLY } from '../protocol/manifest.js';
import { admits, count, type InFlight } from './admission.js';

vi.setConfig({ testTimeout: 60_000 });

const heldBackBy: Record<Access, Access[]> = {
  [FREE]: [],
  [READ_ONLY]: [ORDINARY],
  [ORDINARY]: [ORDINARY, READ_ONLY],
};
const tableAdmits = (access: Access, runningOrAhead: Access[]) =>
  !runningOrAhead.some((other) => heldBackBy[access].includes(other));

const anAccess = fc.constantFrom<Access>(ORDINARY, READ_ONLY, FREE);
const nothingInFlight = (): InFlight => ({ writers: 0, readers: 0, free: 0 });

test('with nobody waiting, a request starts exactly when the table says', () => {
  fc.assert(
    fc.property(fc.array(anAccess, { maxLength: 6 }), anAccess, (running, access) => {
      const inFlight = nothingInFlight();
      for (const other of running) count(inFlight, other, 1);
      expect(admits(Object.freeze(inFlight), access, false)).toBe(tableAdmits(access, running));
    }),
    { numRuns: 1000 },
  );
});

test('looking only at the head of the queue starts the same requests as the table, and all of them', () => {
  const aStep = fc.oneof(fc.record({ arrives: anAccess }), fc.record({ ends: fc.nat() }));
  fc.assert(
    fc.property(fc.array(aStep, { maxLength: 80, size: 'max' }), (steps) => {
      const inFlight = nothingInFlight();
      const running: Access[] = [];
      const waiting: Access[] = [];
      const start = (access: Access) => {
        expect(tableAdmits(access, running)).toBe(true);
        count(inFlight, access, 1);
        running.push(access);
      };
      const arrive = (access: Access) => {
        const isAdmitted = admits(inFlight, access, waiting.length > 0);
        expect(isAdmitted).toBe(tableAdmits(access, [...running, ...waiting]));
        if (isAdmitted) start(access);
        else waiting.push(access);
      };
      const end = (index: number) => {
        for (const access of running.splice(index, 1)) count(inFlight, access, -1);
        while (waiting.length > 0 && admits(inFlight, waiting[0], false)) start(waiting.shift() as Access);
        const heldInVain = waiting.filter((access, at) =>
          tableAdmits(access, [...running, ...waiting.slice(0, at)]),
        );
        expect(heldInVain).toEqual([]);
      };

      for (const step of steps) {
        if ('arrives' in step) arrive(step.arrives);
        else if (running.length > 0) end(step.ends % running.length);
      }
      while (running.length > 0) end(0);
      expect(waiting).toEqual([]);
      expect(inFlight).toEqual(nothingInFlight());
    }),
    { numRuns: 500 },
  );
});
