// Code that the runtime did not start, such as a socket's listener, may change `this.state` at any time. It has to
// reach for the field first, so that is made an accessor. A touch is only a hint to compare the state soon.
//
// Rejected: a deep proxy. It is hundreds of times slower to read, breaks `structuredClone`, and misses aliases.

import { type Print, printOf } from '../calls/print.js';
import { Timer } from '../platform/timer-queue.js';
import type { Instance } from './grain.js';
import type { ActivationView } from './request.js';

/** Touches that come together share one comparison. */
const GATHERING_MS = 1;
/** In `this.state.rate = await fetch(…)` the touch comes long before the change. So it looks again, ever more rarely. */
const FIRST_LOOK_MS = 100;
const LAST_LOOK_MS = 30_000;
const SMALL_BYTES = 65_536;

interface Watched extends Pick<ActivationView, 'host' | 'behaviour' | 'gate' | 'changes'> {
  readonly requests: { readonly isAccountedFor: boolean; readonly isReading: boolean };
  noteUse(): void;
  whenWritten(): Promise<unknown> | undefined;
}

/** An activation has one if it is persistent, or once a live value has run. */
export class StateWatch {
  isTouched = true;
  /** Gives what to keep of a value that is assigned to the state. */
  adopt = (state: unknown) => state;
  readonly #activation: Watched;
  readonly #instance: Instance;
  readonly #timer: Timer;
  readonly #nextLook: Timer;
  #lookMs = 0;
  #countAtLook: number | undefined;
  #isPeeking = false;
  /** Without `autoSave`: the state when the live values last knew all about it, and the count of changes then. */
  #known: { print: Print | undefined; count: number | undefined } | undefined;

  constructor(activation: Watched, instance: Instance) {
    this.#activation = activation;
    this.#instance = instance;
    this.#timer = new Timer(activation.host.platform.pacing, () => this.#compare());
    this.#nextLook = new Timer(activation.host.platform.timers, () => this.#lookAgain());
    let holder: object | null = instance;
    while (holder && !Object.hasOwn(holder, 'state')) holder = Object.getPrototypeOf(holder);
    const field = holder && Object.getOwnPropertyDescriptor(holder, 'state');
    if (!field) return;
    // The class, or a library such as MobX, may have made it an accessor already.
    const { get = () => field.value, set = (value) => Object.assign(field, { value }), enumerable } = field;
    Reflect.defineProperty(instance, 'state', {
      get: () => {
        this.touch();
        return get.call(instance);
      },
      set: (value) => {
        this.touch();
        set.call(instance, this.adopt(value));
      },
      enumerable,
      configurable: true,
    });
  }

  /** Runs the runtime's own use of the state. */
  peek<T>(use: (instance: Instance) => T): T {
    this.#isPeeking = true;
    try {
      return use(this.#instance);
    } finally {
      this.#isPeeking = false;
    }
  }

  touch(): void {
    if (this.#isPeeking) return;
    const { requests, behaviour, changes } = this.#activation;
    this.isTouched = true;
    if (!requests.isAccountedFor && behaviour.idlesByDefault) this.#activation.noteUse();
    if (!behaviour.autoSave && !changes) return;
    this.hint();
    // A larger state is not encoded for each run of a live value. That then runs once more, when all is quiet.
    if (changes?.liveRuns && (this.#known?.print?.bytes.length ?? 0) < SMALL_BYTES) this.#remember();
    if (this.#lookMs === FIRST_LOOK_MS) return;
    this.#lookMs = FIRST_LOOK_MS;
    this.#nextLook.set(FIRST_LOOK_MS);
  }

  #lookAgain(): void {
    const { behaviour, changes } = this.#activation;
    this.#lookMs *= 2;
    if (this.#lookMs < LAST_LOOK_MS) this.#nextLook.set(this.#lookMs);
    // While changes keep coming, the live values run anyway.
    const isQuiet = changes?.isWatched && changes.count === this.#countAtLook;
    const count = changes?.count;
    if (behaviour.autoSave || isQuiet) this.#compare();
    this.#countAtLook = changes?.count;
    // Whatever has changed it through a variable may do so again.
    if (this.#countAtLook !== count || this.#activation.whenWritten()) this.touch();
  }

  end(): void {
    this.#isPeeking = true;
    this.#nextLook.clear();
  }

  /** Code is about to run that may change the state. */
  hint(): void {
    const { requests, behaviour } = this.#activation;
    // With `autoSave`, a reader's reply makes the comparison.
    if (this.#timer.isSet || (requests.isAccountedFor && (behaviour.autoSave || !requests.isReading))) return;
    this.#timer.set(GATHERING_MS);
    this.#remember();
  }

  #remember(): void {
    const { behaviour, changes } = this.#activation;
    if (!behaviour.autoSave && this.#known?.count !== changes?.count)
      this.#known = { print: this.#print(), count: changes?.count };
  }

  #print(earlier?: Print): Print | undefined {
    try {
      return this.peek(({ state }) => printOf(state, this.#activation.host.codec, false, earlier));
    } catch {
      // Such a state, as one with a symbol, is followed only through requests.
      return undefined;
    }
  }

  #compare(): void {
    const { requests, behaviour, gate, changes } = this.#activation;
    if (requests.isAccountedFor) return;
    if (behaviour.autoSave) {
      gate?.saveUnlessFailed();
      return;
    }
    const earlier = this.#known?.print;
    const print = this.#print(earlier);
    if (print !== earlier) changes?.note();
    this.#known = { print, count: changes?.count };
  }
}
