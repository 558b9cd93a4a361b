import { expect, scenario } from '../harness/scenario.js';
import { startRoutes } from './routes.page.js';

const inOrder = (description) => `${description} | before | value | after`;
const large = (size) => [`${size} bytes: 1, 2`, `text of ${size}: <>`].map(inOrder);

scenario(
  'platform objects and transfers arrive in order with the small calls around them',
  async (t) => {
    const { onEveryRoute } = await startRoutes(t);
    await onEveryRoute('platformObjects', (seen) =>
      expect(seen).toEqual({
        arrived: [
          'canvas of 5',
          'bitmap of 1: 1,2,3,255',
          'bitmap of 1: 1,2,3,255',
          'a.txt, text/plain: content',
          'port: hello',
          '3 bytes: 4, 6',
        ].map(inOrder),
        left: { copied: 1, moved: 0, bytes: 0 },
        result: [[7, 7, 7], ['left with 0']],
        unmarked: 'NOT_COPYABLE',
      }),
    );
    expect(t.diagnostics).toEqual([]);
  },
  { timeoutMs: 60_000 },
);

scenario(
  'a SharedArrayBuffer arrives in order, and is still shared',
  async (t) => {
    const { onEveryRoute } = await startRoutes(t);
    await onEveryRoute('sharedBuffer', (seen) => expect(seen).toEqual([inOrder('shared: 41'), 42]));
  },
  { needs: 'shared memory' },
);

scenario(
  '100 MB as bytes and as text arrive in order with the small calls around them',
  async (t) => {
    const { probe, onEveryRoute } = await startRoutes(t);
    // Just too large for the region, and so on the same path.
    const size = 1_100_000;
    await onEveryRoute('largeValues', (seen) => expect(seen).toEqual(large(size)), { args: [size] });
    await onEveryRoute('largeResults', (seen) => expect(seen).toEqual([1, size, 2, size, 3]), {
      args: [size],
    });
    expect(await probe('page', 'Ordinary', 'largeValues', 100e6)).toEqual(large(100e6));
    expect(await probe('Stranger', 'task', 'largeValues', 100e6)).toEqual(large(100e6));
  },
  { timeoutMs: 90_000 },
);
