// Shared by the topics about turns, on the page and in workers.

export const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

export const range = (length: number) => Array.from({ length }, (_, index) => index);

/** Named promises, within one thread. */
export class Gates {
  readonly #gates = new Map<string, PromiseWithResolvers<void>>();

  #get(name: string): PromiseWithResolvers<void> {
    const gate = this.#gates.get(name) ?? Promise.withResolvers<void>();
    this.#gates.set(name, gate);
    return gate;
  }

  pass(name: string): Promise<void> {
    return this.#get(name).promise;
  }

  open(name: string): void {
    this.#get(name).resolve();
  }
}

/** Holds up `passLock(name)` in every thread, until the returned function is called. */
export function closeLock(name: string): Promise<() => void> {
  return new Promise((closed) => {
    navigator.locks.request(name, () => new Promise<void>((open) => closed(open)));
  });
}

export const passLock = (name: string) => navigator.locks.request(name, { mode: 'shared' }, () => {});

/** Start options that give this many workers on any machine. */
export const withWorkers = (count: number) => ({
  schedulers: { default: { minConcurrency: count, maxConcurrency: count } },
});
