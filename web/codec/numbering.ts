const SCANNED = 16;

/** Numbers things in the order first met. Small values, the usual case, never pay for hashing. */
export class Numbering<T> {
  // Cleared by overwriting: setting an array's length would free its storage on every call.
  readonly #first = new Array<T | undefined>(SCANNED).fill(undefined);
  /** Adding to a set tells whether an item is new in one look-up, where a map takes two. */
  #all: Set<T> | undefined;
  /** Takes the set's place when an item is first met again. */
  #numbers: Map<T, number> | undefined;
  #size = 0;

  /** The number that `item` already has; else it gets the next one, and the result is -1. */
  meet(item: T): number {
    const first = this.#first;
    const size = this.#size;
    if (size < SCANNED) {
      for (let i = 0; i < size; i++) if (first[i] === item) return i;
      first[size] = item;
    } else if (this.#numbers) {
      const number = this.#numbers.get(item);
      if (number !== undefined) return number;
      this.#numbers.set(item, size);
    } else {
      this.#all ??= new Set(first as T[]);
      if (this.#all.add(item).size === size) {
        this.#numbers = new Map([...this.#all].map((each, i) => [each, i]));
        return this.meet(item);
      }
    }
    this.#size++;
    return -1;
  }

  clear(): void {
    for (let i = 0; i < this.#size && i < SCANNED; i++) this.#first[i] = undefined;
    this.#all = this.#numbers = undefined;
    this.#size = 0;
  }
}
