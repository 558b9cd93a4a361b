// Playwright cannot launch WebKitGTK, so this speaks W3C WebDriver to it.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@playwright/test';
import getPort from 'get-port';
import which from 'which';
import type { Browser } from './browser.js';
import { runFolder } from './run.js';

/** Xvfb picks a free display itself; `xvfb-run -a` races with other runs for one. */
async function startDisplay(): Promise<{ name: string | undefined; stop(): void }> {
  if (!which.sync('Xvfb', { nothrow: true })) {
    if (process.env.DISPLAY || process.env.WAYLAND_DISPLAY) return { name: process.env.DISPLAY, stop() {} };
    throw new Error('WebKitGTK needs a display. Install Xvfb, or set DISPLAY.');
  }
  const xvfb = spawn('Xvfb', ['-displayfd', '1', '-nolisten', 'tcp', '-screen', '0', '1280x800x24'], {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const [number] = await once(xvfb.stdout, 'data', { signal: AbortSignal.timeout(30_000) });
  return { name: `:${String(number).trim()}`, stop: () => xvfb.kill() };
}

export async function launchWebKitGtk(path: string, env: NodeJS.ProcessEnv): Promise<Browser> {
  const display = await startDisplay();
  const port = await getPort({ host: '127.0.0.1' });
  const home = mkdtempSync(join(runFolder, 'webkit-'));
  // A process group of its own, so that a page stuck in a loop can be ended with the driver.
  const driver = spawn(path, [`--port=${port}`], {
    detached: true,
    stdio: 'ignore',
    env: {
      ...env,
      DISPLAY: display.name,
      // Under C.UTF-8, navigator.language is "C", which Intl refuses.
      LC_ALL: 'C',
      XDG_CACHE_HOME: home,
      XDG_DATA_HOME: home,
      WEBKIT_DISABLE_COMPOSITING_MODE: '1',
    },
  });
  const exited = once(driver, 'exit');
  const kill = () => {
    process.off('exit', kill);
    if (driver.pid && driver.exitCode === null) process.kill(-driver.pid, 'SIGKILL');
    display.stop();
  };
  process.on('exit', kill);

  async function send<T>(method: string, route: string, body?: object): Promise<T> {
    const response = await fetch(`http://127.0.0.1:${port}${route}`, { method, body: JSON.stringify(body) });
    const { value } = await response.json();
    if (!response.ok) throw new Error(`WebKitWebDriver, ${route}: ${value.error}. ${value.message}`);
    return value;
  }

  await expect(() => send('GET', '/status')).toPass({ intervals: [25], timeout: 30_000 });
  const { sessionId } = await send<{ sessionId: string }>('POST', '/session', {
    capabilities: { alwaysMatch: { timeouts: { script: 3_600_000, pageLoad: 30_000 } } },
  });
  const session = `/session/${sessionId}`;
  // The session ends with its last window, so the first stays open and opens the others.
  const firstWindow = await send<string>('GET', `${session}/window`);

  // A session has one current window and serves one command at a time.
  let current = firstWindow;
  let queue: Promise<unknown> = Promise.resolve();
  function command<T>(handle: string, method: string, route: string, body?: object): Promise<T> {
    const answer = queue.then(async () => {
      if (handle !== current) await send('POST', `${session}/window`, { handle });
      current = handle;
      return send<T>(method, session + route, body);
    });
    queue = answer.catch(() => {});
    return answer;
  }

  return {
    async newTab() {
      const { handle } = await command<{ handle: string }>(firstWindow, 'POST', '/window/new', {
        type: 'window',
      });
      // The driver can answer a navigation before the page's module scripts have run.
      const navigate = async (path: string, body: object) => {
        await command(handle, 'POST', path, body);
        const script = `const [done] = arguments;
          if (document.readyState === 'complete') done(null);
          else addEventListener('load', () => done(null));`;
        await command(handle, 'POST', '/execute/async', { script, args: [] });
      };
      return {
        goto: (url) => navigate('/url', { url }),
        reload: () => navigate('/refresh', {}),
        run: (expression) =>
          command(handle, 'POST', '/execute/async', { script: `${expression}.then(arguments[0])`, args: [] }),
        close: () => command(handle, 'DELETE', '/window'),
      };
    },
    async close() {
      kill();
      await exited;
    },
  };
}
