// What every platform takes from the real environment, a simulated one too.

export const wallClock = (): number => Date.now();

export const randomId = (): string => crypto.getRandomValues(new BigUint64Array(1)).join();

export const randomSeed = (): number => crypto.getRandomValues(new Uint32Array(1))[0] as number;

export const environmentVariable = (name: string): string | undefined => globalThis.process?.env?.[name];

/** Resolves from a task of the real event loop, which fake timers do not hold up. */
export function nextRealTask(): Promise<void> {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });
}

/** Calls `listener` as Node exits with a failure, which is how `node:test` and Mocha end a failed run. */
export function onFailedExit(listener: () => void): void {
  globalThis.process?.once?.('exit', (code) => {
    if (code || process.exitCode) listener();
  });
}

/** A test or a suite of Vitest's. */
export interface RunnerTask {
  tasks?: RunnerTask[];
  onFailed?: (() => void)[];
}

/** What Vitest is running. Importing `vitest` instead would fail under every other runner. */
export const currentVitestTask = (): RunnerTask | undefined =>
  Reflect.get(globalThis, '__vitest_worker__')?.current;

/** What a relative URL is relative to. */
export const baseUrl = (): string | undefined => globalThis.location?.href;

export const reportUncaught = (error: unknown): void => (globalThis.reportError ?? console.error)(error);

/** Calls `listener` whenever the browser finds that its network is back. */
export function onOnline(listener: () => void, signal: AbortSignal): void {
  globalThis.addEventListener?.('online', listener, { signal });
}

/** Node has it, and workerd with the flag nodejs_compat. An import would fail everywhere else. */
export function createAsyncContext<T>(): AsyncContext<T> | undefined {
  const hooks = globalThis.process?.getBuiltinModule?.('node:async_hooks');
  return hooks && new hooks.AsyncLocalStorage<T>();
}

/** As `AsyncLocalStorage`. */
export interface AsyncContext<T> {
  run<R>(store: T, callback: () => R): R;
  getStore(): T | undefined;
  disable(): void;
}
