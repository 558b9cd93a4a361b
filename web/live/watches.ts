// When a run has ended, its grain makes one more call to each grain that it has read, with the stamp that it saw. If
// all still have theirs, then all had them at the run's end, so what it read existed together. Each of those calls then
// stays open, at no cost, until its grain may have changed or is lost.

import type { Silo } from '../activation/silo.js';
import type { Call } from '../calls/call.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import type { Listing } from '../calls/detour.js';
import { partsOf } from '../calls/reference.js';
import { unlisted } from '../protocol/manifest.js';
import { isAsListed } from '../storage/listing.js';
import { type Read, type Reading, STAMP } from './reading.js';

export class Watches {
  readonly #silo: Silo;
  readonly #listings: Listing[];
  readonly #onConfirmed: () => void;
  readonly #onChange: () => void;
  readonly #calls = new Set<Call>();
  #unconfirmed: number;
  /** The looks at the listed keys that are under way or wanted. */
  #looks = 0;
  #hasEnded = false;

  /** `onChange` is called once, and nothing after it. Neither is called before the constructor has returned. */
  constructor(
    silo: Silo,
    from: CallingActivation,
    { reads, listings }: Reading,
    onConfirmed: () => void,
    onChange: () => void,
  ) {
    this.#silo = silo;
    this.#listings = listings;
    this.#onConfirmed = onConfirmed;
    this.#onChange = onChange;
    this.#unconfirmed = reads.size + 1;
    for (const read of reads.values()) this.#watch(read, from);
    if (listings.length > 0) silo.onKeysChanged.add(this.#onKeysChanged);
    this.#look(() => this.#confirm());
  }

  /** A microtask, since no call may be made or taken back while a reply is being read. */
  #later(run: () => void): void {
    Promise.resolve()
      .then(() => this.#hasEnded || run())
      .catch(this.#silo.platform.reportError);
  }

  #confirm(): void {
    if (--this.#unconfirmed === 0) this.#later(this.#onConfirmed);
  }

  #noteChange(): void {
    this.#later(() => {
      this.end();
      this.#onChange();
    });
  }

  #watch([type, key, digest]: Read, from: CallingActivation): void {
    const { caller } = this.#silo;
    const [target] = partsOf('', this.#silo.reference(type, key, from));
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
        this.#confirm();
      };
      extras.whenReturned.push(() => {
        if (isParked) caller.parked--;
        this.#calls.delete(call);
        this.#noteChange();
      });
      this.#calls.add(call);
    };
    // The run's own caller has the time limit.
    caller.send(target, unlisted(STAMP, target.type.access), [], { prepare, timeoutMs: Infinity });
  }

  readonly #onKeysChanged = (): void => {
    if (this.#looks === 0) this.#look();
    else this.#looks = 2;
  };

  #look(onSame?: () => void): void {
    this.#looks = 1;
    void isAsListed(this.#silo, this.#listings)
      .catch(() => false)
      .then((isSame) => {
        if (!isSame) return this.#noteChange();
        onSame?.();
        if (--this.#looks > 0 && !this.#hasEnded) this.#look();
      });
  }

  end(): void {
    this.#hasEnded = true;
    this.#silo.onKeysChanged.delete(this.#onKeysChanged);
    for (const call of this.#calls) this.#silo.caller.takeBack(call);
  }
}
