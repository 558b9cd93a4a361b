/** What the core needs of the JavaScript engine. */
export interface Engine {
  instantiate(module: WebAssembly.Module, memory: WebAssembly.Memory): WebAssembly.Exports;
  /** Resolves when the word is notified, or after `mostMs`. Undefined if it does not hold `value`. */
  wait(words: Int32Array, index: number, value: number, mostMs: number): Promise<unknown> | undefined;
}

export const nativeEngine: Engine = {
  instantiate: (module, memory) => new WebAssembly.Instance(module, { env: { memory } }).exports,
  wait(words, index, value, mostMs) {
    const waiting = Atomics.waitAsync(words, index, value, mostMs);
    return waiting.async ? waiting.value : undefined;
  },
};
