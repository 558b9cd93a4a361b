import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { runFolder } from './run.js';

/** Creates the folder. True only for the one process that did. */
export const claim = (folder: string) => mkdirSync(folder, { recursive: true }) !== undefined;

/** Fills a folder, once a run. A failure is kept too, so that the other projects do not wait for it again. */
export function step(name: string, fill: (folder: string) => Promise<unknown>): () => Promise<string> {
  const folder = join(runFolder, `step-${name}`);
  const outcome = `${folder}.outcome`;
  return async () => {
    if (claim(folder)) {
      writeFileSync(`${outcome}.draft`, await fill(folder).then(() => '', String));
      renameSync(`${outcome}.draft`, outcome);
    }
    while (!existsSync(outcome)) await setTimeout(100);
    const failure = readFileSync(outcome, 'utf8');
    if (failure) throw new Error(`Making the ${name} failed. ${failure}`);
    return folder;
  };
}
