import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import * as grainmill from './index.js';
import { FALL_MS, installFakeClock, pass, setUp } from './scheduler.fixture.js';

installFakeClock();

interface Pool {
  run<T>(job: () => Promise<T>): Promise<T>;
  close(): void;
}

const page = readFileSync(new URL('../../docs/resource-manager.md', import.meta.url), 'utf8');
const source = (/```js\n(.*?)```/s.exec(page)?.[1] ?? '')
  .replace(/^import (\{.*\}) from 'grainmill';/, 'const $1 = grainmill;')
  .replace('export function', 'return function');
const createPool: (manager: grainmill.ResourceManager) => Pool = new Function('grainmill', source)(grainmill);

test("the manual's pool borrows idle cores, yields them to their owner, and leaves nothing behind", async () => {
  const [manager, grains] = setUp(8, {});
  const pool = createPool(manager);
  let running = 0;
  const job = async (n: number) => {
    running++;
    await new Promise((resolve) => setTimeout(resolve, 20));
    running--;
    return n;
  };
  const numbers = [...Array(100).keys()];
  const results = Promise.all(numbers.map((n) => pool.run(() => job(n))));
  await pass();
  expect(running).toBe(8);

  grains.saturate(0);
  await pass(30);
  expect(running).toBe(4);

  grains.rest();
  await pass(FALL_MS + 10);
  expect(running).toBe(8);

  await pass(1000);
  expect(await results).toEqual(numbers);
  await expect(pool.run(() => Promise.reject(new Error('failed job')))).rejects.toThrow('failed job');
  await pass(1000);
  expect(vi.getTimerCount()).toBe(0);

  pool.close();
  await pass();
  expect(grains.owned).toHaveLength(8);
});
