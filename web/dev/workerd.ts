// One workerd process, which serves a built Worker on a loopback port of its own choice.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import process from 'node:process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { GrainmillError } from '../base/error.js';

const CONTROL_FD = 3;
const LINES_KEPT = 20;

/**
 * Runs its arguments until its input closes. That happens however this process ends, so no workerd is left behind with
 * the data. Every write that was acknowledged is on disk, and asking it to drain would wait for the clients to leave.
 */
const KEEPER = `const [program, ...args] = process.argv.slice(1);
const child = require('child_process').spawn(program, args, { stdio: ['ignore', 1, 2, ${CONTROL_FD}] });
const end = () => child.kill('SIGKILL');
child.on('close', () => process.exit());
process.on('SIGINT', end).on('SIGTERM', end).stdin.on('close', end).resume();`;

/** The program of the package that is installed for the app in `root`. */
export function findWorkerd(root: string): string {
  try {
    return createRequire(join(root, 'package.json'))('workerd').default;
  } catch (cause) {
    const isMissing = (cause as { code?: string }).code === 'MODULE_NOT_FOUND';
    const why = isMissing ? 'which is not installed' : `which did not load (${(cause as Error).message})`;
    const message = `The plugin's server option needs the package workerd, ${why}. Run: npm install --save-dev workerd`;
    throw new GrainmillError('START_FAILED', message, { cause });
  }
}

export interface WorkerdOptions {
  program: string;
  /** The path of a wrangler.json. */
  config: string;
  dataFolder: string;
  /** Its variables join the Worker's env, if it exists. */
  envFile?: string;
  onLine(line: string): void;
}

export class Workerd {
  /** Rejects, with its last words, if it ends before it listens. */
  readonly port: Promise<number>;
  readonly ended: Promise<void>;
  readonly #child: ChildProcess;

  constructor({ program, config, dataFolder, envFile, onLine }: WorkerdOptions) {
    const args = [
      'serve',
      config,
      '--socket-addr=http=127.0.0.1:0',
      `--control-fd=${CONTROL_FD}`,
      `--data-dir=${dataFolder}`,
    ];
    if (envFile && existsSync(envFile)) args.push(`--env-file=${envFile}`);
    // For local stand-ins of the app's other bindings, such as KV and D1.
    args.push('--experimental');
    const child = spawn(
      process.execPath,
      ['--input-type=commonjs', '--eval', KEEPER, '--', program, ...args],
      { stdio: ['pipe', 'pipe', 'pipe', 'pipe'] },
    );
    const linesOf = (fd: number) => createInterface(child.stdio[fd] as Readable);
    const lastLines: string[] = [];
    const note = (line: string) => {
      if (/^Listening on /.test(line)) return;
      if (lastLines.push(line) > LINES_KEPT) lastLines.shift();
      onLine(line);
    };
    linesOf(1).on('line', note);
    linesOf(2).on('line', note);
    child.on('error', ({ message }) => note(message));
    this.#child = child;
    this.ended = new Promise<void>((resolve) => child.on('close', () => resolve()));
    const failed = this.ended.then(() => {
      throw new GrainmillError('START_FAILED', `workerd did not start:\n${lastLines.join('\n')}`);
    });
    this.port = Promise.race([
      once(linesOf(CONTROL_FD), 'line').then(([line]) => JSON.parse(line).port),
      failed,
    ]);
  }

  stop(): Promise<void> {
    this.#child.stdin?.destroy();
    return this.ended;
  }
}
