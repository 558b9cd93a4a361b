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
