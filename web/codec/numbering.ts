const SCANNED = 16;

/** Numbers things in the order first met. Small values, the usual case, never pay for a Map. */
export class Numbering<T> {
  // Cleared by overwriting: setting an array's length would free its storage on every call.
  readonly #first = new Array<T | undefined>(SCANNED).fill(undefined);
  #rest: Map<T, number> | undefined;
  #size = 0;

  /** The number that `item` already has; else it gets the next one, and the result is -1. */
  meet(item: T): number {
    const first = this.#first;
    const size = this.#size;
    if (size < SCANNED) {
      for (let i = 0; i < size; i++) if (first[i] === item) return i;
      first[size] = item;
    } else {
      this.#rest ??= new Map(first.map((each, i) => [each as T, i]));
      const number = this.#rest.get(item);
      if (number !== undefined) return number;
      this.#rest.set(item, size);
    }
    this.#size++;
    return -1;
  }

  clear(): void {
    for (let i = 0; i < this.#size && i < SCANNED; i++) this.#first[i] = undefined;
    this.#rest = undefined;
    this.#size = 0;
  }
}
