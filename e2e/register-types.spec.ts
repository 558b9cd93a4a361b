// An augmentation holds for a whole program, so this one is checked in a program of its own.

import { join } from 'node:path';
import { expect } from './harness/fixtures.js';
import { bin, checkout, run } from './packaging/commands.js';
import { INSTALL_TIMEOUT_MS, test } from './packaging/fixtures.js';
import { app } from './packaging/installed.js';
import { filesOf, writeFiles } from './packaging/manual.js';

const USES = `
import { type GrainRef, live, type StartOptions, withOptions } from 'grainmill';
import { useLive } from 'grainmill/react';
import type { InProcessOptions } from 'grainmill/testing';
import { type Filter, Grain } from 'grainmill/worker';

class Shop extends Grain {
  url() {
    // @ts-expect-error
    this.ctx.config.apiURL;
    // @ts-expect-error
    this.ctx.requestContext.user satisfies string;
    return this.ctx.config.apiUrl;
  }
}
declare const shop: GrainRef<Shop>;

useLive(live(withOptions(shop, { context: { user: 'ada' } })).url()).value satisfies string | undefined;
// @ts-expect-error
useLive(live(shop).url()).value satisfies number | undefined;
// @ts-expect-error
withOptions(shop, { context: { user: 1 } });
// @ts-expect-error
({ apiUrl: 1 }) satisfies StartOptions['config'];
// @ts-expect-error
({ apiUrl: 1 }) satisfies InProcessOptions['config'];
// @ts-expect-error
((call) => call.context.usr) satisfies Filter;
`;

test("the manual's Register types config and context in every entry of the installed package", async () => {
  test.setTimeout(INSTALL_TIMEOUT_MS);
  const folder = join(await app(), 'registered');
  writeFiles(folder, { ...filesOf('docs/filters.md', 'Typing config and context'), 'uses.ts': USES });
  const options = '--ignoreConfig --noEmit --strict --target es2022 --lib es2022,dom --module nodenext';
  expect(await run(folder, bin(checkout, 'tsc'), ...options.split(' '), 'register.ts', 'uses.ts')).toBe('');
});
