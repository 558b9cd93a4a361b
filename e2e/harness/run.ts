// What the processes of one run share. The first makes it; Playwright's workers inherit it.

import { randomInt } from 'node:crypto';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

function makeRunFolder(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'grainmill-e2e-')));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

process.env.E2E_RUN_FOLDER ??= makeRunFolder();
process.env.E2E_SEED ||= String(randomInt(2 ** 31));

export const runFolder = process.env.E2E_RUN_FOLDER;
export const seed = Number(process.env.E2E_SEED);

if (!Number.isSafeInteger(seed)) {
  throw new Error(`E2E_SEED must be a whole number, not ${process.env.E2E_SEED}.`);
}
