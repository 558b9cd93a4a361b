// Browsers are started as a person would start them, with no debugger attached.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export type BenchEngine = 'chromium' | 'firefox';

export interface OpenBrowser {
  /** The leader of a session that holds the browser's processes and no others. */
  pid?: number;
  close(): Promise<void>;
}

export const chromiumFlags = [
  '--disable-gpu',
  '--disable-quic',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  // Measures heaps at once, and not at the next collection that happens to come.
  '--enable-blink-features=ForceEagerMeasureMemory',
];

const quietChromium = [
  '--headless',
  '--no-first-run',
  '--no-proxy-server',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-default-apps',
  '--disable-dev-shm-usage',
  '--disable-extensions',
  '--disable-sync',
  '--password-store=basic',
  '--use-mock-keychain',
  // As under Playwright: the sandbox cannot start as root or in most containers, and the page is our own.
  '--no-sandbox',
];

const quietFirefox = {
  'network.dns.disabled': true,
  'network.proxy.type': 0,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'dom.push.connection.enabled': false,
  'app.normandy.enabled': false,
  'browser.aboutwelcome.enabled': false,
  'browser.newtabpage.enabled': false,
  'browser.newtab.preload': false,
  'browser.preonboarding.enabled': false,
  'browser.shell.checkDefaultBrowser': false,
  'browser.startup.homepage_override.mstone': 'ignore',
  'datareporting.policy.dataSubmissionEnabled': false,
  'termsofuse.bypassNotification': true,
};

function argumentsFor(engine: BenchEngine, profile: string): string[] {
  if (engine === 'chromium') return [...chromiumFlags, ...quietChromium, `--user-data-dir=${profile}`];
  const lines = Object.entries(quietFirefox).map(
    (pair) => `user_pref(${JSON.stringify(pair).slice(1, -1)});`,
  );
  writeFileSync(join(profile, 'user.js'), lines.join('\n'));
  return ['--headless', '--no-remote', '--profile', profile];
}

export function openBrowser(engine: BenchEngine, path: string, url: string): OpenBrowser {
  const profile = mkdtempSync(join(tmpdir(), 'grainmill-bench-'));
  const child = spawn(path, [...argumentsFor(engine, profile), url], { stdio: 'ignore', detached: true });
  const pid = child.pid as number;
  const exited = once(child, 'exit');
  const end = () => {
    process.off('exit', end);
    try {
      process.kill(process.platform === 'win32' ? pid : -pid, 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
    rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  };
  process.on('exit', end);
  return {
    pid,
    async close() {
      end();
      await exited;
    },
  };
}

export const versionOf = (path: string) =>
  execFileSync(path, ['--version'], { encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'] }).trim();
