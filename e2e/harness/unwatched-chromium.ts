// Playwright keeps its pages visible, so they cannot be frozen, and turns the back/forward cache off.
// It leaves alone the pages of a context that it did not make.

import { chromium } from '@playwright/test';
import { Tab } from './browser.js';
import { findBrowser } from './find-browsers.js';
import { launchOptions } from './playwright-browser.js';

export type UnwatchedTab = Tab & { setState(state: 'frozen' | 'active'): Promise<unknown> };

export async function launchUnwatchedChromium() {
  const browser = await chromium.launch({
    ...launchOptions.chromium,
    executablePath: findBrowser('chromium')?.path,
    ignoreDefaultArgs: ['--disable-back-forward-cache'],
  });
  const root = await browser.newBrowserCDPSession();
  const { browserContextId } = await root.send('Target.createBrowserContext');
  /** By a command's id, or by a session and an event. */
  const waiting = new Map<number | string, (message: { result?: unknown; error?: unknown }) => void>();
  let sent = 0;
  root.on('Target.receivedMessageFromTarget', ({ sessionId, message }) => {
    const parsed = JSON.parse(message);
    waiting.get(parsed.id ?? `${sessionId} ${parsed.method}`)?.(parsed);
  });

  async function newTab(): Promise<UnwatchedTab> {
    const { targetId } = await root.send('Target.createTarget', { url: 'about:blank', browserContextId });
    const { sessionId } = await root.send('Target.attachToTarget', { targetId });
    const send = <T>(method: string, params = {}) =>
      new Promise<T>((resolve, reject) => {
        const id = ++sent;
        waiting.set(id, ({ result, error }) =>
          error ? reject(new Error(`${method}: ${JSON.stringify(error)}`)) : resolve(result as T),
        );
        const message = JSON.stringify({ id, method, params });
        root.send('Target.sendMessageToTarget', { sessionId, message }).catch(reject);
      });
    const load = (method: string, params?: object) =>
      Promise.all([
        new Promise((resolve) => waiting.set(`${sessionId} Page.loadEventFired`, resolve)),
        send(method, params),
      ]);
    await send('Page.enable');
    const tab = new Tab({
      goto: (url) => load('Page.navigate', { url }),
      reload: () => load('Page.reload'),
      run: async (expression) =>
        (await send<{ result: { value: string } }>('Runtime.evaluate', { expression, awaitPromise: true }))
          .result.value,
      close: () => root.send('Target.closeTarget', { targetId }),
    });
    return Object.assign(tab, { setState: (state: string) => send('Page.setWebLifecycleState', { state }) });
  }

  return { newTab, close: () => browser.close() };
}
