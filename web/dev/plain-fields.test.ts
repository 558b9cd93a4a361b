import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { plainFields } from './plain-fields.js';

const code = `const allowProxies = () => {};
class Base {
  given; later; #own = 1; #set;
  constructor(given) { this.given = given; this.#set = 2; if (given > 9) this.later = 0; }
  get #both() { return this.#own + this.#set; }
  sum() { return this.#both + this.given; }
}
class Derived extends Base { #own = 10; sum() { return super.sum() + this.#own; } }
class Seen { #own; constructor() { this.#own = 100; allowProxies(this); } sum() { return this.#own; } }
[new Derived(4), new Seen()].map((each) => [each.sum(), Object.keys(each).sort().join()]);`;

test('private members become plain only where that is safe, and the code does the same on the same lines', () => {
  const plain = plainFields(code);
  expect(runInNewContext(plain)).toEqual([
    [17, '$e,$t,given,later'],
    [100, ''],
  ]);
  expect(plain.split('\n')).toHaveLength(code.split('\n').length);
  expect(plain.split('\n')[2].replaceAll(' ', '')).toBe('later;$e=1;');
});
