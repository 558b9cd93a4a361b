// A live value is a call that waits for its grain to change, and no object can hibernate with a call open. So such calls
// are put to sleep: the grain's object stores who made them, and both ends forget them. Whatever may change the grain
// later wakes all its sleepers, who then call again. A sleeper is deleted only once it has heard that.

import type { ObjectHost } from './engine.js';

const FIRST = 'sleeper ';
const END = 'sleeper!';

export interface Sleeper {
  /** The grain that it follows. */
  readonly grain: string;
  readonly object: string;
  /** Only if that is a gateway. */
  readonly client: string | undefined;
}

export class Sleepers {
  readonly #host: ObjectHost;
  readonly #onChange: () => void;
  /** The keys of those that are being woken. */
  readonly #waking = new Set<string>();
  #hasFailed = false;

  /** `onChange` is called when `isOwed` may have changed. */
  constructor(host: ObjectHost, onChange: () => void) {
    this.#host = host;
    this.#onChange = onChange;
  }

  /** Whether some have not heard yet. The object's alarm must then be set, to try again if this try is lost. */
  get isOwed(): boolean {
    return this.#hasFailed || this.#waking.size > 0;
  }

  add(sleeper: Sleeper): void {
    this.#host.disk.kv.put(FIRST + this.#host.platform.randomId(), sleeper);
  }

  /** It never rejects. */
  async wakeAll(): Promise<void> {
    const byObject = new Map<string, Map<string, Sleeper>>();
    for (const [key, value] of this.#host.disk.kv.list({ start: FIRST, end: END })) {
      const sleeper = value as Sleeper;
      if (this.#waking.has(key)) continue;
      this.#waking.add(key);
      byObject.set(sleeper.object, (byObject.get(sleeper.object) ?? new Map()).set(key, sleeper));
    }
    this.#hasFailed = false;
    if (byObject.size === 0) return;
    this.#onChange();
    await Promise.all([...byObject].map(([object, sleepers]) => this.#wake(object, sleepers)));
    this.#onChange();
  }

  async #wake(object: string, sleepers: Map<string, Sleeper>): Promise<void> {
    const { objects, disk } = this.#host;
    const all = [...sleepers.values()];
    try {
      await objects.wake(object, {
        grain: (all[0] as Sleeper).grain,
        clients: all.flatMap(({ client }) => client ?? []),
      });
      for (const key of sleepers.keys()) disk.kv.delete(key);
    } catch {
      this.#hasFailed = true;
    }
    for (const key of sleepers.keys()) this.#waking.delete(key);
  }
}
