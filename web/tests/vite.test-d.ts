import type { Plugin } from 'vite';
import { expectTypeOf, test } from 'vitest';
import { grainmill } from '../vite.js';

test('the plugin has one option, which may be left out', () => {
  expectTypeOf(grainmill).toEqualTypeOf<(options?: { serviceWorker?: boolean; server?: string }) => Plugin>();
});
