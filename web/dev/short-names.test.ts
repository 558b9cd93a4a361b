import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { chooseNames, shorten, shortenExports } from './short-names.js';

const sources = {
  'index.ts': "export { open } from './calls/open.js';",
  'calls/open.ts': `import type { Options } from './types.js';
export function open(options: Options) { return new Inner().ownMethod(options); }
class Inner {
  ownField = 1; fromView = 2; inOptions = 3; inNested = 4; asString = 5; asKey = 6; inRecord = 7; toFixed = 8;
  ownMethod() { const { ownField, fromView = 0 } = this; return [ownField + fromView, this['asString'], { asKey: 1 }]; }
}
interface View { fromView: number }`,
  'calls/types.ts': 'export interface Options { inOptions?: Nested }\ntype Nested = { inNested: 1 };',
  'storage/record.ts': 'interface Stored { inRecord?: number }',
};
const names = chooseNames(new Map(Object.entries(sources)));

test('only a name that nothing outside the build can see is shortened', () => {
  expect([...names.keys()].sort()).toEqual(['fromView', 'ownField', 'ownMethod']);
});

test('shortened code does the same, on the same lines', () => {
  const code = `class Inner { ownField = 1; fromView = 2;
    ownMethod() { const { ownField, fromView = 0 } = this; return ownField + fromView + this?.ownField; } }
    new Inner().ownMethod();`;
  const short = shorten(code, names);
  expect(short).not.toMatch(/ownMethod|\.ownField/);
  expect(short.split('\n')).toHaveLength(3);
  expect(runInNewContext(short)).toBe(4);
});

test("the core's exports get their short names, and stay in their order", () => {
  const namesIn = (wasm) => WebAssembly.Module.exports(new WebAssembly.Module(wasm)).map(({ name }) => name);
  const core = readFileSync(new URL('../../build/core.wasm', import.meta.url));
  const short = chooseNames(new Map(), namesIn(core));
  expect(namesIn(shortenExports(core, short))).toEqual(namesIn(core).map((name) => short.get(name)));
});
