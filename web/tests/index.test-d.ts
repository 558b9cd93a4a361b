import { expectTypeOf, test } from 'vitest';
import {
  type CallOptions,
  type Diagnostic,
  type ExecutionResource,
  GrainmillError,
  type GrainRef,
  getSchedulerId,
  grainId,
  type ManagedScheduler,
  type Observer,
  observer,
  oneWay,
  ResourceManager,
  type Runtime,
  type SchedulerOptions,
  type SchedulerPolicy,
  type SchedulerProxy,
  type SchedulerStatistics,
  type Snapshot,
  type StartOptions,
  start,
  type TaskOptions,
  type TraceEvent,
  toChromeTrace,
  transfer,
  type VirtualProcessorRoot,
  withOptions,
} from '../index.js';
import { Grain, host } from '../worker.js';

type Untyped = ReturnType<typeof JSON.parse>;

declare class Shop extends Grain {
  state: () => void;
  count: number;
  loose: Untyped;
  field: (n: number) => string;
  add(n: number, note?: string): number;
  later(): Promise<string>;
  nothing(): void;
  sometimes(): number | Promise<string>;
  fail(): never;
  parse(): Untyped;
  same<T>(value: T): Promise<T>;
  find(id: number): Promise<number>;
  find(name: string): Promise<string>;
  items(): AsyncGenerator<number>;
  body(): ReadableStream<Uint8Array>;
  branch(): GrainRef<Shop>;
  watch(listener: Observer<[price: number]>): void;
  toJSON(): object;
  onActivate(): void;
  protected guarded(): void;
  private hidden(): void;
}
declare const tasks: { square(n: number): number; lines(text: string): AsyncGenerator<string> };
declare const worker: () => Worker;
declare const signal: AbortSignal;

const app = host({ grains: { Shop }, tasks });
const runtime = await start<typeof app>({ worker });
const shop = runtime.grain('Shop', 'a');

test('start takes a worker and the documented options', () => {
  expectTypeOf(runtime).toEqualTypeOf<Runtime<typeof app>>();
  expectTypeOf<keyof StartOptions>().toEqualTypeOf<
    | 'worker'
    | 'schedulers'
    | 'resourceManager'
    | 'name'
    | 'memoryBytes'
    | 'callTimeoutMs'
    | 'errors'
    | 'classes'
    | 'config'
    | 'filters'
    | 'callerStacks'
    | 'takeoverMs'
    | 'durability'
    | 'onDiagnostic'
  >();
  expectTypeOf<keyof SchedulerOptions>().toEqualTypeOf<
    keyof SchedulerPolicy | 'quantumMs' | 'longTurnMs' | 'turnLimitMs'
  >();
  void start({
    worker,
    schedulers: { batch: { maxConcurrency: 2 }, default: {} },
    errors: { RangeError, GrainmillError },
    onDiagnostic: (diagnostic) => expectTypeOf(diagnostic).toEqualTypeOf<Diagnostic>(),
  });
  // @ts-expect-error: no worker
  void start({});
  // @ts-expect-error: a worker, where a function must make one
  void start({ worker: worker() });
  // @ts-expect-error: not an error class
  void start({ worker, errors: { Date } });
});

test('without an app, any type, method and task goes', async () => {
  const untyped = await start({ worker });
  expectTypeOf(untyped.grain('Anything', 'a')).toBeAny();
  expectTypeOf(untyped.run('anything', [1])).toEqualTypeOf<Promise<Untyped>>();
});

test('a reference has the public methods and nothing else', async () => {
  expectTypeOf(shop).toEqualTypeOf<GrainRef<Shop>>();
  expectTypeOf<keyof typeof shop & string>().toEqualTypeOf<
    | 'field'
    | 'add'
    | 'later'
    | 'nothing'
    | 'sometimes'
    | 'fail'
    | 'parse'
    | 'same'
    | 'find'
    | 'items'
    | 'body'
    | 'branch'
    | 'watch'
  >();
  expectTypeOf(await Promise.resolve(shop)).toEqualTypeOf<GrainRef<Shop>>();
  // @ts-expect-error: not hosted
  runtime.grain('Stall', 'a');
  // @ts-expect-error: a key is a string
  runtime.grain('Shop', 1);
  // @ts-expect-error: not callable
  shop();
  // @ts-expect-error: read-only
  shop.nothing = async () => {};
});

test('a method keeps its parameters, and gives a promise or a stream', () => {
  expectTypeOf(shop.add).toEqualTypeOf<(n: number, note?: string) => Promise<number>>();
  expectTypeOf(shop.field(1)).toEqualTypeOf<Promise<string>>();
  expectTypeOf(shop.later()).toEqualTypeOf<Promise<string>>();
  expectTypeOf(shop.nothing()).toEqualTypeOf<Promise<void>>();
  expectTypeOf(shop.sometimes()).toEqualTypeOf<Promise<number | string>>();
  expectTypeOf(shop.fail()).toEqualTypeOf<Promise<never>>();
  expectTypeOf(shop.parse()).toEqualTypeOf<Promise<Untyped>>();
  expectTypeOf(shop.same(new Date())).toEqualTypeOf<Promise<Date>>();
  expectTypeOf(shop.find(1)).toEqualTypeOf<Promise<number>>();
  expectTypeOf(shop.find('rye')).toEqualTypeOf<Promise<string>>();
  expectTypeOf(shop.items()).toEqualTypeOf<AsyncIterableIterator<number>>();
  expectTypeOf(shop.body()).toEqualTypeOf<Promise<ReadableStream<Uint8Array>>>();
  expectTypeOf(shop.branch()).toEqualTypeOf<Promise<GrainRef<Shop>>>();
});

test('a task is typed by its name', () => {
  expectTypeOf(runtime.run('square', [2], { scheduler: 'batch', signal })).toEqualTypeOf<Promise<number>>();
  expectTypeOf(runtime.run('lines', ['text'])).toEqualTypeOf<AsyncIterableIterator<string>>();
  expectTypeOf<keyof TaskOptions>().toEqualTypeOf<
    'timeoutMs' | 'itemTimeoutMs' | 'context' | 'signal' | 'scheduler'
  >();
  // @ts-expect-error: not hosted
  void runtime.run('cube', [2]);
  // @ts-expect-error: wrong argument
  void runtime.run('square', ['2']);
});

test('the functions on references take only references', () => {
  expectTypeOf(grainId(shop)).toEqualTypeOf<{ readonly type: string; readonly key: string }>();
  expectTypeOf(withOptions(shop, { timeoutMs: 1, signal })).toEqualTypeOf<GrainRef<Shop>>();
  expectTypeOf<keyof CallOptions>().toEqualTypeOf<
    'timeoutMs' | 'itemTimeoutMs' | 'context' | 'signal' | 'allowCallChainReentrancy'
  >();
  expectTypeOf(oneWay(shop).add).toEqualTypeOf<(n: number, note?: string) => void>();
  // @ts-expect-error: an id is not a reference
  grainId({ type: 'Shop', key: 'a' });
  // @ts-expect-error: an instance is not a reference
  withOptions(new Shop(), {});
  // @ts-expect-error: neither is any other object
  oneWay({ add() {} });
});

test('transfer and observer keep the types that they are given', () => {
  const bytes = new Uint8Array(1);
  expectTypeOf(transfer({ bytes }, [bytes.buffer])).toEqualTypeOf<{ bytes: typeof bytes }>();
  const listener = observer((price: number) => price);
  expectTypeOf(listener).toEqualTypeOf<Observer<[price: number]>>();
  expectTypeOf(listener(1)).toBeVoid();
  expectTypeOf(listener.signal).toEqualTypeOf<AbortSignal>();
  expectTypeOf(listener.dispose()).toBeVoid();
  void shop.watch(listener);
  // @ts-expect-error: a plain function ends with its call
  void shop.watch(() => {});
  // @ts-expect-error: a primitive cannot be marked
  transfer('text', []);
});

test('errors and diagnostics have closed sets of codes and kinds', () => {
  expectTypeOf(new GrainmillError('TIMEOUT', 'late', { cause: 1 })).toExtend<Error>();
  expectTypeOf<GrainmillError['code']>().toEqualTypeOf<
    | 'START_FAILED'
    | 'INVALID_OPTION'
    | 'INVALID_OPERATION'
    | 'NOT_FOUND'
    | 'NOT_COPYABLE'
    | 'TIMEOUT'
    | 'OVERLOADED'
    | 'WORKER_LOST'
    | 'STOPPED'
    | 'STATE_CONFLICT'
    | 'STATE_CLEARED'
    | 'OUTDATED'
    | 'DENIED'
    | 'DISCONNECTED'
    | 'STORAGE_FAILED'
  >();
  expectTypeOf<Diagnostic>().toEqualTypeOf<{
    kind:
      | 'not-isolated'
      | 'long-turn'
      | 'outdated'
      | 'suspected-deadlock'
      | 'storage-blocked'
      | 'stuck-request'
      | 'unhandled-error'
      | 'worker-lost';
    message: string;
    grains: string[];
    error?: unknown;
  }>();
});

test('a runtime can be inspected, traced and stopped', () => {
  expectTypeOf(runtime.isolated).toBeBoolean();
  expectTypeOf(runtime.resourceManager).toEqualTypeOf<ResourceManager>();
  expectTypeOf(runtime.stop).toEqualTypeOf<(options?: { graceMs?: number }) => Promise<void>>();
  expectTypeOf(runtime.inspect()).toEqualTypeOf<Promise<Snapshot>>();
  expectTypeOf<Snapshot['memory']>().toEqualTypeOf<{ usedBytes: number; totalBytes: number }>();
  expectTypeOf<Snapshot['schedulers'][number]['processors'][number]>().toEqualTypeOf<{
    id: number;
    hardwareThread: number;
    borrowed: boolean;
    active: boolean;
    workerId: number | null;
    activations: number;
  }>();
  const stopTrace = runtime.trace((events) => {
    for (const event of events) {
      expectTypeOf(event.at).toBeNumber();
      if (event.kind === 'turn') expectTypeOf(event.durationMs).toBeNumber();
      else if (event.kind === 'migration') expectTypeOf(event.toWorkerId).toBeNumber();
      else if (event.kind === 'transaction') expectTypeOf(event.outcome).toBeString();
      else if (event.kind === 'transaction-wait') expectTypeOf(event.run).toBeNumber();
      else if (event.kind === 'dropped') expectTypeOf(event.count).toBeNumber();
      else expectTypeOf(event.kind).toEqualTypeOf<'processor-added' | 'processor-removed'>();
    }
  });
  expectTypeOf(stopTrace).toEqualTypeOf<() => Promise<void>>();
  expectTypeOf(toChromeTrace).toEqualTypeOf<(events: readonly TraceEvent[]) => string>();
});

test('a custom scheduler needs four methods, and may have three more', () => {
  const scheduler: ManagedScheduler = {
    getId: getSchedulerId,
    getPolicy: () => ({ maxConcurrency: 2 }),
    addVirtualProcessors: (roots) => expectTypeOf(roots).toEqualTypeOf<readonly VirtualProcessorRoot[]>(),
    removeVirtualProcessors() {},
  };
  expectTypeOf<Required<ManagedScheduler>['statistics']>().returns.toEqualTypeOf<SchedulerStatistics>();
  expectTypeOf(scheduler.notifyResourcesExternallyBusy).toBeNullable();
  expectTypeOf(scheduler.notifyResourcesExternallyIdle).toBeNullable();
  expectTypeOf<SchedulerStatistics>().toEqualTypeOf<{
    tasksCompleted: number;
    tasksArrived: number;
    tasksEnqueued: number;
    tasksRunnable?: number;
  }>();
  expectTypeOf<SchedulerPolicy>().toEqualTypeOf<{
    minConcurrency: number;
    maxConcurrency: number;
    targetOversubscriptionFactor: number;
    dynamicProgressFeedback: boolean;
  }>();

  expectTypeOf<keyof ResourceManager>().toEqualTypeOf<'hardwareThreads' | 'registerScheduler'>();
  const proxy = new ResourceManager({ hardwareThreads: 2 }).registerScheduler(scheduler);
  expectTypeOf(proxy).toEqualTypeOf<SchedulerProxy>();
  expectTypeOf<keyof SchedulerProxy>().toEqualTypeOf<
    'requestInitialVirtualProcessors' | 'notifyDemandChanged' | 'subscribeCurrentThread' | 'shutdown'
  >();
  expectTypeOf(proxy.subscribeCurrentThread()).toEqualTypeOf<ExecutionResource>();
  expectTypeOf<VirtualProcessorRoot>().toEqualTypeOf<{
    readonly id: number;
    readonly hardwareThread: number;
    readonly subscriptionLevel: number;
    readonly borrowed: boolean;
    fixed: boolean;
    activate(): void;
    deactivate(): void;
    remove(): void;
  }>();
});
