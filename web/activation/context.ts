// Whatever a grain awaits on its `ctx` must resume as one of its turns, and keep the activation in place until then.

import { watchAbort } from '../base/abort-listeners.js';
import { GrainmillError } from '../base/error.js';
import {
  aBoolean,
  aDuration,
  aFunction,
  aPositiveDuration,
  aString,
  checkNoMore,
  checkOptions,
  checkValue,
} from '../base/options.js';
import { madeBeforeClear } from '../calls/call-errors.js';
import { aSignal, grainId } from '../calls/reference.js';
import type { Ref, TaskOptions } from '../calls/types.js';
import { Timer } from '../platform/timer-queue.js';
import type { Table, TableOptions } from '../state/tables/types.js';
import type { ReminderOptions, StoredReminder } from '../storage/types.js';
import { submitHandler } from './bound.js';
import type { TimerOptions } from './grain.js';
import { methodNamed } from './invoke.js';
import type { Keeper } from './keeper.js';
import type { Phase } from './lifecycle.js';
import type { ActivationView } from './request.js';
import type { StorageQueue } from './storage-queue.js';
import type { GrainTimers } from './timers.js';

/** An activation, as its `ctx` sees it. */
interface Controlled extends ActivationView {
  readonly timers: GrainTimers;
  readonly keeper: Keeper;
  readonly storage: StorageQueue;
  readonly signal: AbortSignal;
  readonly phase: Phase;
  hasListeners: boolean;
  requestDeactivation(): void;
}

function live(activation: Controlled): Controlled {
  if (!activation.isDisposed) return activation;
  throw new GrainmillError(
    'INVALID_OPERATION',
    `${activation.label} used its ctx after it was deactivated. Await the work in a method, or use setTimer.`,
  );
}

/** Keeps the activation where it is, until the returned function has had code run as its next turn. */
function suspend(activation: Controlled): (resume: () => void) => void {
  const { sender, requests } = activation;
  const { during, cause } = requests;
  sender.retain(cause);
  return (resume) => {
    const run = () => {
      resume();
      sender.release(cause);
    };
    requests.enqueue({ during, cause, run });
  };
}

/** Outside a transaction, that is at once. */
function whenCommitted(activation: Controlled, effect: () => void): void {
  const { member } = activation.requests;
  if (member) member.defer(() => activation.isDisposed || effect());
  else effect();
}

function withState(
  activation: Controlled,
  operation: 'read' | 'write' | 'clear',
  more: unknown[] = [],
): Promise<void> {
  return inTurn(activation, async () => {
    checkNoMore(`ctx.${operation}State()`, more, 'It works on all of this.state, and on no other grain');
    // A read or a clear takes back what its own request has changed, but not what another may have seen or done.
    if (operation !== 'write' && activation.requests.isShared) activation.gate?.save();
    return await keeperOf(activation).state[operation]();
  });
}

function keeperOf(activation: Controlled): Keeper {
  if (activation.behaviour.persistence) return activation.keeper;
  throw new GrainmillError(
    'INVALID_OPERATION',
    `${activation.type.name} has no stored state. Add persistent: true to its options.`,
  );
}

/**
 * A clear holds back or fails only the calls to persistent grains, yet any grain can use the storage. This gives a
 * function that waits until the clears ahead of the present code have ended, and says whether a later one has come.
 */
function clearsAhead({ host, requests }: Controlled): () => Promise<boolean> {
  const clears = requests.clears ?? host.settings.clears;
  return async () => {
    if (clears > host.settings.clears)
      await new Promise<void>((resolve) => host.whenCleared(clears, resolve));
    return clears < host.settings.clears;
  };
}

async function storeReminder(
  activation: Controlled,
  method: string,
  options?: ReminderOptions,
): Promise<void> {
  const { type, storage, behaviour } = activation;
  const isActivating = activation.phase === 'activating';
  if (behaviour.autoSave) {
    // It is stored with the state, at the end of the request. Outside one, the turn that resumes the caller sees to that.
    activation.keeper.reminders.change(method, options, isActivating);
    return;
  }
  // The activation drops its keeper, guards and all, when it ends. A grain without guards can do with a later one,
  // which it must: the keeper's code may come only with the store.
  const guarded = type.persists || type.isOrigin ? activation.keeper : undefined;
  const isErased = type.persists ? undefined : clearsAhead(activation);
  let isRefused = false;
  // The refusal is thrown outside the queue, where it would end the activation.
  await storage.add(async (store) => {
    isRefused = isErased !== undefined && (await isErased());
    if (!isRefused) await (guarded ?? activation.keeper).storeReminder(store, method, options, isActivating);
  });
  if (isRefused) throw madeBeforeClear(options ? 'ctx.setReminder' : 'ctx.clearReminder');
}

/** Settles as the operation does, in a turn of its own. */
function inTurn<T>(activation: Controlled, operation: () => Promise<T>): Promise<T> {
  const resume = suspend(live(activation));
  return new Promise((resolve, reject) => {
    operation().then(
      (value) => resume(() => resolve(value)),
      (error) => resume(() => reject(error)),
    );
  });
}

const ACTIVATION = Symbol();

/** A grain's `ctx`. `GrainContext` is its public type, and has the comments. */
export class ActivationContext {
  /** Not private, so that it is there behind a proxy. */
  readonly [ACTIVATION]: Controlled;

  constructor(activation: Controlled) {
    this[ACTIVATION] = activation;
  }

  // Vue leaves an object with its own tag unwrapped.
  get [Symbol.toStringTag](): string {
    return 'GrainContext';
  }

  get type(): string {
    return this[ACTIVATION].type.name;
  }

  get key(): string {
    return this[ACTIVATION].key;
  }

  get workerId(): number {
    return this[ACTIVATION].host.workerId;
  }

  get config(): unknown {
    return this[ACTIVATION].host.config;
  }

  get requestContext(): object {
    return live(this[ACTIVATION]).requests.readContext();
  }

  get signal(): AbortSignal {
    return this[ACTIVATION].signal;
  }

  bind(handler: (...args: unknown[]) => unknown): (...args: unknown[]) => void {
    const activation = live(this[ACTIVATION]);
    checkValue("ctx.bind's handler", handler, aFunction);
    activation.hasListeners = true;
    return (...args) => submitHandler(activation, handler, args);
  }

  grain(type: unknown, key: unknown): Ref {
    const activation = live(this[ACTIVATION]);
    const { host } = activation;
    return host.reference(host.nameOf(type, 'grains'), key, activation.sender);
  }

  self(): Ref {
    const activation = live(this[ACTIVATION]);
    return activation.host.reference(activation.type.name, activation.key, activation.sender);
  }

  run(task: unknown, args: unknown, options?: TaskOptions): unknown {
    const activation = live(this[ACTIVATION]);
    const { host } = activation;
    return host.runTask(host.nameOf(task, 'tasks'), args, options, activation.sender);
  }

  delay(ms: number, signal?: AbortSignal): Promise<void> {
    const { group, host } = live(this[ACTIVATION]);
    return new Promise((resolve, reject) => {
      checkValue("ctx.delay's time", ms, aDuration);
      if (signal !== undefined) checkValue("ctx.delay's signal", signal, aSignal);
      signal?.throwIfAborted();
      const later = suspend(this[ACTIVATION]);
      const resume = () => (signal?.aborted ? reject(signal.reason) : resolve());
      if (ms === 0) {
        group.yield();
        later(resume);
        return;
      }
      const end = () => {
        timer.clear();
        unwatch?.();
        later(resume);
      };
      const timer = new Timer(host.platform.timers, end);
      const unwatch = signal && watchAbort(signal, end);
      timer.set(ms);
    });
  }

  setTimer(method: string, options: TimerOptions): void {
    checkValue("ctx.setTimer's method", method, aString);
    checkOptions('options', options, { dueMs: aDuration, periodMs: aDuration, keepAlive: aBoolean });
    checkValue('options.dueMs', options.dueMs, aDuration);
    const activation = live(this[ACTIVATION]);
    const copy = { ...options };
    methodNamed(activation, method);
    whenCommitted(activation, () => activation.timers.set(method, copy));
  }

  clearTimer(method: string): void {
    const activation = live(this[ACTIVATION]);
    whenCommitted(activation, () => activation.timers.clear(method));
  }

  writeState(...more: unknown[]): Promise<void> {
    return withState(this[ACTIVATION], 'write', more);
  }

  readState(...more: unknown[]): Promise<void> {
    return withState(this[ACTIVATION], 'read', more);
  }

  clearState(...more: unknown[]): Promise<void> {
    return withState(this[ACTIVATION], 'clear', more);
  }

  table(name: string, options?: TableOptions<Record<string, unknown>>): Table<unknown> {
    const activation = live(this[ACTIVATION]);
    return keeperOf(activation).table(name, options, (operation) => inTurn(activation, operation));
  }

  async *storedKeys(type: unknown, options: { prefix?: string } = {}): AsyncGenerator<string> {
    const activation = live(this[ACTIVATION]);
    const { host } = activation;
    checkOptions('options', options, { prefix: aString });
    const { prefix = '' } = options;
    const typeName = grainId(this.grain(type, '')).type;
    const whenCleared = clearsAhead(activation);
    for (let first: string | undefined = prefix; first !== undefined; ) {
      const from: string = first;
      const { detour } = activation.requests;
      const [keys, next] = await inTurn(activation, async () => {
        await whenCleared();
        return (await host.openStore()).records.keys(typeName, prefix, from);
      });
      detour?.noteListed?.([typeName, prefix, from, keys]);
      yield* keys;
      first = next;
    }
  }

  setReminder(method: string, options: ReminderOptions): Promise<void> {
    const activation = this[ACTIVATION];
    return inTurn(activation, async () => {
      checkValue("ctx.setReminder's method", method, aString);
      checkOptions('options', options, { dueMs: aDuration, periodMs: aPositiveDuration });
      checkValue('options.dueMs', options.dueMs, aDuration);
      const known = methodNamed(activation, method);
      checkValue("ctx.setReminder's method", method, [() => !known.isStream, 'no generator']);
      await storeReminder(activation, method, { ...options });
    });
  }

  getReminder(method: string): Promise<StoredReminder | undefined> {
    const activation = this[ACTIVATION];
    return inTurn(activation, async () => {
      checkValue("ctx.getReminder's method", method, aString);
      let found: StoredReminder | undefined;
      const whenCleared = clearsAhead(activation);
      await activation.storage.add(async ({ records }) => {
        await whenCleared();
        found = await activation.keeper.reminders.find(records, method);
      }, 0);
      return found;
    });
  }

  clearReminder(method: string): Promise<void> {
    const activation = this[ACTIVATION];
    return inTurn(activation, async () => {
      checkValue("ctx.clearReminder's method", method, aString);
      await storeReminder(activation, method);
    });
  }

  requestDeactivation(): void {
    live(this[ACTIVATION]).requestDeactivation();
  }
}
