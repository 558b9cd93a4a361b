import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { parseArgs } from 'node:util';
import which from 'which';
import { type Engine, engines } from './engines.js';
import { browserTypes, type Installation } from './playwright-browser.js';

const sources = {
  chromium: {
    setting: 'E2E_CHROMIUM',
    commands: ['chromium', 'chromium-browser', 'google-chrome'],
    packages: ['chromium'],
  },
  firefox: { setting: 'E2E_FIREFOX', commands: ['firefox-esr', 'firefox'], packages: ['firefox-esr'] },
  webkit: {
    setting: 'E2E_WEBKIT',
    commands: ['WebKitWebDriver'],
    packages: ['webkit2gtk-driver', 'xvfb', 'xauth'],
  },
};

export function findBrowser(engine: Engine): Installation | undefined {
  const { setting, commands } = sources[engine];
  const chosen = process.env[setting];
  const path = (chosen ? [chosen] : commands)
    .map((name) => which.sync(name, { nothrow: true }))
    .find(Boolean);
  if (path) return { path, stock: true };
  if (chosen) throw new Error(`${setting} names ${chosen}, which is not an executable.`);
  const downloaded = browserTypes[engine].executablePath();
  return existsSync(downloaded) ? { path: downloaded, stock: false } : undefined;
}

export function describeMissing(engine: Engine): string {
  const { setting, commands } = sources[engine];
  return `${engine} is NOT TESTED: it was not found and could not be fetched. Put ${commands[0]} on PATH or set ${setting}.`;
}

function run(command: string, ...args: string[]): boolean {
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  return spawnSync(command, args, { stdio: 'inherit', env }).status === 0;
}

function fetchBrowser(engine: Engine): void {
  const root = process.getuid?.() === 0;
  const cli = createRequire(import.meta.url).resolve('@playwright/test/cli');
  if (run(process.execPath, cli, 'install', engine)) {
    if (root) run(process.execPath, cli, 'install-deps', engine);
  } else if (root && run('apt-get', 'update', '-qq')) {
    run('apt-get', 'install', '-qq', '--no-install-recommends', ...sources[engine].packages);
  }
}

/** Playwright does not tell a global setup which projects were chosen. */
function chosenEngines(): readonly Engine[] {
  const { values, positionals } = parseArgs({
    options: { project: { type: 'string', multiple: true } },
    strict: false,
  });
  if (!values.project) return engines;
  const names = [...values.project, ...positionals].map(String);
  return engines.filter((engine) => names.some((name) => name.startsWith(engine) || name.startsWith('*')));
}

export default function getBrowsers(): () => void {
  const missing = chosenEngines().filter((engine) => {
    if (!findBrowser(engine)) fetchBrowser(engine);
    return !findBrowser(engine);
  });
  const warn = () => {
    for (const engine of missing) console.error(`\n!!! ${describeMissing(engine)}\n`);
  };
  if (missing.length > 0 && process.env.CI) throw new Error(missing.map(describeMissing).join('\n'));
  warn();
  return warn;
}
