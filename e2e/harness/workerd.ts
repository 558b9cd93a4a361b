// The app of e2e/apps/server, built by the Vite plugin and served by `vite preview`, with workerd behind it.

import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from '@playwright/test';
import { build, createLogger, type InlineConfig, type Logger, preview } from 'vite';
import { WebSocket } from 'ws';
import { fromSources } from '../../vite.config.js';
import { grainmill } from '../../web/vite.js';
import { repository } from './examples.js';
import { newPort } from './ports.js';
import { step } from './step.js';

// For clients in the test's own process. Node has one only from version 22.
Reflect.set(globalThis, 'WebSocket', WebSocket);

export const builtApp = step('server-app', (folder) =>
  build({
    configFile: false,
    root: join(repository, 'e2e/apps/server'),
    logLevel: 'error',
    plugins: [grainmill({ server: 'server.js' }), fromSources],
    build: { outDir: join(folder, 'dist') },
  }),
);

/** A folder in which packages are found, as in an app's root. */
export function appFolder(folder: string): string {
  mkdirSync(folder, { recursive: true });
  symlinkSync(join(repository, 'node_modules'), join(folder, 'node_modules'), 'junction');
  return folder;
}

export function loggerInto(log: string[]): Logger {
  const note = (line: string) => void log.push(line);
  return { ...createLogger('silent'), warn: note, error: note };
}

export async function configFor(root: string, log: string[], server = 'server.js'): Promise<InlineConfig> {
  const address = { host: '127.0.0.1', port: await newPort() };
  const plugins = [grainmill({ server }), fromSources];
  const cacheDir = join(root, 'cache');
  return {
    configFile: false,
    logLevel: 'warn',
    root,
    cacheDir,
    customLogger: loggerInto(log),
    plugins,
    server: address,
    preview: address,
  };
}

/** Those whose data is in the folder of the present test. */
export function workerdIds(): number[] {
  const lines = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' }).split('\n');
  const own = `--data-dir=${test.info().outputDir}`;
  return lines
    .filter((line) => /^ *\d+ \S*workerd serve /.test(line) && line.includes(own))
    .map((line) => Number.parseInt(line, 10));
}

/** With empty storage, in `folder`. */
export async function previewApp(folder: string) {
  const root = appFolder(folder);
  cpSync(await builtApp(), root, { recursive: true });
  const log: string[] = [];
  const server = await preview(await configFor(root, log));
  const url = String(server.resolvedUrls?.local[0]);
  return {
    url,
    log,
    close: () => server.close(),
    /** By the name of each object, how often it has been constructed since workerd started. */
    constructed: async (): Promise<Record<string, number>> =>
      (await fetch(`${url}grains/constructed`)).json(),
    files: () =>
      readdirSync(join(root, '.grainmill'), { recursive: true }).filter((file) =>
        `${file}`.endsWith('.sqlite'),
      ),
  };
}
