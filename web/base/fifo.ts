/** A queue whose `shift` costs the same at any length, which an array's does not. */
export class Fifo<T> {
  #items: (T | undefined)[] = [];
  #head = 0;
  #tail = 0;

  get length(): number {
    return this.#tail - this.#head;
  }

  push(item: T): void {
    this.#items[this.#tail++] = item;
  }

  /** Into a sorted queue, behind its equals. Quick if it belongs near the end. */
  insert(item: T, isBefore: (a: T, b: T) => boolean): void {
    let at = this.#tail++;
    for (; at > this.#head && isBefore(item, this.#items[at - 1] as T); at--)
      this.#items[at] = this.#items[at - 1];
    this.#items[at] = item;
  }

  peek(): T | undefined {
    return this.#head === this.#tail ? undefined : this.#items[this.#head];
  }

  peekLast(): T | undefined {
    return this.#head === this.#tail ? undefined : this.#items[this.#tail - 1];
  }

  /** Takes out, and returns, those that pass the test. */
  remove(test: (item: T) => boolean): T[] {
    const removed: T[] = [];
    for (let left = this.length; left > 0; left--) {
      const item = this.shift() as T;
      if (test(item)) removed.push(item);
      else this.push(item);
    }
    return removed;
  }

  shift(): T | undefined {
    if (this.#head === this.#tail) return undefined;
    const item = this.#items[this.#head];
    this.#items[this.#head++] = undefined;
    if (this.#head > 1024 && this.#head >= this.length) {
      this.#items = this.#items.slice(this.#head, this.#tail);
      this.#tail -= this.#head;
      this.#head = 0;
    } else if (this.#head === this.#tail) {
      this.#head = this.#tail = 0;
    }
    return item;
  }
}
