// When a run has ended, its grain makes one more call to each grain that it has read, with the stamp that it saw. If
// all still have theirs, then all had them at the run's end, so what it read existed together. Each of those calls then
// stays open, at no cost, until its grain may have changed or is lost.

import type { Call } from '../calls/call.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import type { Endpoint } from '../calls/endpoint.js';
import { partsOf } from '../calls/reference.js';
import { unlisted } from '../protocol/manifest.js';
import { type Read, STAMP } from './reading.js';

export class Watches {
  readonly #thread: Endpoint;
  readonly #calls = new Set<Call>();
  #unconfirmed: number;
  #hasEnded = false;

  /** `onChange` is called once, and nothing after it. Neither is called before the constructor has returned. */
  constructor(
    thread: Endpoint,
    from: CallingActivation,
    reads: Read[],
    onConfirmed: () => void,
    onChange: () => void,
  ) {
    const { caller } = thread;
    this.#thread = thread;
    this.#unconfirmed = reads.length;
    // Microtasks, since no call may be made or taken back while a reply is being read.
    const later = (run: () => void) =>
      void Promise.resolve()
        .then(() => this.#hasEnded || run())
        .catch(thread.platform.reportError);
    const changed = () =>
      later(() => {
        this.end();
        onChange();
      });
    for (const [type, key, digest] of reads) {
      const [target] = partsOf('', thread.reference(type, key, from));
      const prepare = (made: object) => {
        const call = made as Call;
        const extras = call.extend();
        let isParked = false;
        extras.envelope = { digest };
        extras.onItem = () => {
          if (call.isSettled) return;
          isParked = true;
          caller.parked++;
          caller.settle(call, false, undefined);
          if (--this.#unconfirmed === 0) later(onConfirmed);
        };
        extras.whenReturned.push(() => {
          if (isParked) caller.parked--;
          this.#calls.delete(call);
          changed();
        });
        this.#calls.add(call);
      };
      // The run's own caller has the time limit.
      caller.send(target, unlisted(STAMP, target.type.access), [], { prepare, timeoutMs: Infinity });
    }
  }

  end(): void {
    this.#hasEnded = true;
    for (const call of this.#calls) this.#thread.caller.takeBack(call);
  }
}
