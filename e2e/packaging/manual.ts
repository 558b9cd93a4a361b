// Turns the code in the README and the manual into projects.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout } from './commands.js';

export interface Block {
  heading: string;
  language: string;
  code: string;
}

export type Files = Record<string, string>;

export function blocksOf(page: string): Block[] {
  const text = readFileSync(join(checkout, page), 'utf8');
  const blocks: Block[] = [];
  let heading = '';
  for (const [, title, language = '', code = ''] of text.matchAll(/^#+ ([^\n]*)|^```(\w*)\n(.*?)^```/gms)) {
    if (title === undefined) blocks.push({ heading, language, code });
    else heading = title;
  }
  return blocks;
}

/** The blocks whose first line names a file. Of two with one name, the first counts. */
export function filesOf(page: string, heading?: string): Files {
  const files: Files = {};
  for (const block of blocksOf(page)) {
    const name = /^(?:\/\/|<!--) ([\w.-]+\.(?:[jt]sx?|vue|svelte))(?: -->)?\n/.exec(block.code)?.[1];
    if (name && (heading === undefined || heading === block.heading)) files[name] ??= block.code;
  }
  if (Object.keys(files).length === 0) throw new Error(`${page} has no files under "${heading ?? '#'}".`);
  return files;
}

/** The files of a small app in `e2e/apps/`, which is written as the manual's examples are. */
export function filesOfApp(name: string): Files {
  const folder = join(checkout, 'e2e/apps', name);
  return Object.fromEntries(
    readdirSync(folder).map((file) => [file, readFileSync(join(folder, file), 'utf8')]),
  );
}

/** What the comments after `console.log(...);` promise. */
export function promisedLogs(code = ''): string[] {
  const lines = [...code.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(([, line = '']) => line);
  if (lines.length === 0) throw new Error(`This example promises no output:\n${code}`);
  return lines;
}

/** A page that loads `entry`, and keeps what it logs in `window.logs`. */
export const pageFor = (entry: string) => `<!doctype html>
<meta charset="utf-8">
<div id="root"></div>
<script>
  window.logs = [];
  console.log = (...values) => logs.push(values.map((v) => (typeof v === 'object' ? JSON.stringify(v) : v)).join(' '));
  addEventListener('error', (event) => logs.push('Uncaught ' + event.message));
  addEventListener('unhandledrejection', (event) => logs.push('Unhandled ' + event.reason));
</script>
<script type="module" src="./${entry}"></script>
`;

export function writeFiles(folder: string, files: Files): void {
  mkdirSync(folder, { recursive: true });
  for (const [name, code] of Object.entries(files)) writeFileSync(join(folder, name), code);
}
