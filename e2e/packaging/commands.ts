// Runs tools as a user's shell would: in processes of their own, with nothing of the checkout in reach.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { newPort } from '../harness/ports.js';

export const checkout = fileURLToPath(new URL('../..', import.meta.url));

// Building the scenarios leaves NODE_ENV set, Playwright's FORCE_COLOR clashes with a user's NO_COLOR, and
// a git hook's variables name the checkout's repository.
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(NODE_ENV$|FORCE_COLOR$|GIT_)/.test(name)),
  ),
  PATH: process.env.PATH?.split(delimiter)
    .filter((folder) => !folder.startsWith(checkout))
    .join(delimiter),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
};

/** Gives what the command printed. So does the error, if it fails. */
export function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(command, args, { cwd, env }, (error, stdout, stderr) => {
      const output = stripVTControlCharacters(stdout + stderr);
      if (error) reject(new Error(`${command} ${args.join(' ')} ended with ${error.code}:\n${output}`));
      else resolve(output);
    });
  });
}

export const bin = (project: string, name: string) => join(project, 'node_modules/.bin', name);

export interface DevServer {
  url: string;
  close(): Promise<void>;
}

/** Starts the Vite that is installed in `project`, on the folder `root`. */
export async function startVite(project: string, root: string): Promise<DevServer> {
  const port = await newPort();
  const url = `http://127.0.0.1:${port}/`;
  // --force, so that every start is a first one, with no dependency bundled yet.
  const args = ['--host', '127.0.0.1', '--port', String(port), '--strictPort', '--force'];
  const vite = spawn(bin(project, 'vite'), args, { cwd: root, env });
  const exited = once(vite, 'exit');
  let output = '';
  await new Promise<void>((resolve, reject) => {
    for (const stream of [vite.stdout, vite.stderr]) {
      stream.on('data', (data) => {
        output += stripVTControlCharacters(String(data));
        if (output.includes(url)) resolve();
      });
    }
    exited.then(() => reject(new Error(`Vite ended before it served:\n${output}`)), reject);
  });
  return {
    url,
    async close() {
      vite.kill('SIGKILL');
      await exited;
    },
  };
}
