// One object's storage and alarm, in memory.

import type { Disk } from '../hosts/workerd/engine.js';
import { wallClock } from '../platform/ambient.js';
import type { Timer } from '../platform/timer-queue.js';
import { withGlobalClasses } from './realm.js';

export class MemoryDisk {
  readonly values = new Map<string, unknown>();
  readonly #alarm: Timer;
  /** It stays while its handler runs, so that a crash then has it rung again. */
  #alarmAt = Infinity;

  constructor(alarm: Timer) {
    this.#alarm = alarm;
  }

  resumeAlarm(at = this.#alarmAt): void {
    this.#alarmAt = at;
    this.#alarm.set(Math.max(at - wallClock(), 0));
  }

  /** Code of an object that has ended may still resume, and changes nothing. */
  seenBy(thread: { readonly hasEnded: boolean }): Disk {
    const { values } = this;
    let undo: [key: string, value: unknown][] | undefined;
    const set = (key: string, value: unknown) => {
      if (thread.hasEnded) return false;
      const earlier = values.get(key);
      undo?.push([key, earlier]);
      if (value === undefined) values.delete(key);
      else values.set(key, value);
      return earlier !== undefined;
    };
    const get = (key: string) => withGlobalClasses(structuredClone(values.get(key)));
    return {
      kv: {
        get,
        put: (key, value) => set(key, structuredClone(value)),
        delete: (key) => set(key, undefined),
        list: ({ start, end, limit }) =>
          [...values.keys()]
            .filter((key) => key >= start && key < end)
            .sort()
            .slice(0, limit)
            .map((key) => [key, get(key)]),
      },
      transactionSync(run) {
        const earlier: NonNullable<typeof undo> = [];
        undo = earlier;
        try {
          return run();
        } catch (error) {
          undo = undefined;
          for (const [key, value] of earlier.reverse()) set(key, value);
          throw error;
        } finally {
          undo = undefined;
        }
      },
      setAlarm: (at) => thread.hasEnded || this.resumeAlarm(at),
      deleteAlarm: () => thread.hasEnded || this.resumeAlarm(Infinity),
    };
  }
}
