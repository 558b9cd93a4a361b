import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from './harness/fixtures.js';
import { step } from './harness/step.js';
import { bin, run } from './packaging/commands.js';
import { eventually, INSTALL_TIMEOUT_MS, test } from './packaging/fixtures.js';
import { appWithVite, repository, tarball, writeProject } from './packaging/installed.js';
import { blocksOf, filesOf, pageFor, promisedLogs, writeFiles } from './packaging/manual.js';

test.describe.configure({ timeout: INSTALL_TIMEOUT_MS });

const GIT_URL = "<this repository's git URL>";
const example = filesOf('README.md');

/** Follows the README's steps, with this in place of the git URL. */
async function follow(folder: string, source: string): Promise<void> {
  const commands = blocksOf('README.md').find(({ code }) => code.includes(GIT_URL))?.code;
  if (!commands) throw new Error(`README.md has no commands that mention ${GIT_URL}.`);
  writeProject(folder, ['vite']);
  await run(folder, 'sh', '-ec', commands.replace(GIT_URL, `"${source}"`));
  writeFiles(folder, { ...example, 'index.html': pageFor('main.ts') });
  await run(folder, bin(folder, 'vite'), 'build');
}

const followed = step('readme-app', async (folder) => follow(folder, await tarball()));
/** To install from git, npm installs all the project's tools once more, which takes a minute. */
const followedWithGit = step('readme-app-from-git', async (folder) =>
  follow(folder, `git+${pathToFileURL(await repository())}`),
);

test.describe("an empty Vite project that follows the README's steps", () => {
  test('prints what the example promises when built', { tag: '@smoke' }, async ({ tab, serve }) => {
    await tab.goto(await serve(join(await followed(), 'dist')));
    await eventually(tab, 'logs', promisedLogs(example['main.ts']));
  });

  test('prints it under Vite dev, isolated and without a reload', async ({ tab, viteDev }) => {
    await tab.goto(await viteDev(await followed()));
    await eventually(tab, 'logs', promisedLogs(example['main.ts']));
    expect(await tab.evaluate('crossOriginIsolated')).toBe(true);
    expect(await tab.evaluate("performance.getEntriesByType('navigation')[0].type")).toBe('navigate');
  });

  test('gets from git the same files that the tarball holds', { tag: '@wide' }, async () => {
    const contents = (project: string) => {
      const dist = join(project, 'node_modules/grainmill/dist');
      return readdirSync(dist).map((file) => [file, readFileSync(join(dist, file), 'utf8')]);
    };
    expect(contents(await followedWithGit())).toEqual(contents(await followed()));
  });
});

for (const major of [5, 6, 7]) {
  const tag = major === 5 ? [] : '@wide';
  test(`the README's example runs on Vite ${major}, built and under its dev server`, { tag }, async ({
    tab,
    serve,
    viteDev,
  }) => {
    const project = await appWithVite(major);
    const root = join(project, 'readme');
    writeFiles(root, { ...example, 'index.html': pageFor('main.ts') });
    await run(root, bin(project, 'vite'), 'build');
    for (const url of [await serve(join(root, 'dist')), await viteDev(project, root)]) {
      await tab.goto(url);
      await eventually(tab, 'logs', promisedLogs(example['main.ts']));
      expect(await tab.evaluate('crossOriginIsolated')).toBe(true);
    }
  });
}
