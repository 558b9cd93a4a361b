import { once } from 'node:events';
import { cpSync, symlinkSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import type { BrowserContext, Page } from '@playwright/test';
import { build, type InlineConfig, preview } from 'vite';
import { newPort } from '../harness/ports.js';
import { test as base, expect } from './fixtures.js';

const projectPath = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

interface Fixtures {
  /** A way to the notes app and its server in workerd, over a network that can be cut. */
  newNetwork(): Promise<{ url: string; setOnline(isOnline: boolean): void }>;
  newProfile(): Promise<BrowserContext>;
}

/** From a copy, since the server keeps its data in the app's folder. */
async function previewWithServer(root: string) {
  const { fromSources } = await import('../../vite.config.js');
  const { grainmill } = await import('../../web/vite.js');
  for (const file of ['notes', 'notes.html', 'theme.css', 'icon.svg'])
    cpSync(projectPath(`demo/${file}`), join(root, file), { recursive: true });
  symlinkSync(projectPath('node_modules'), join(root, 'node_modules'), 'junction');
  const config = (): InlineConfig => ({
    configFile: false,
    root,
    logLevel: 'error',
    plugins: [grainmill({ server: 'notes/server.ts' }), fromSources],
    define: { 'import.meta.env.VITE_SYNC_URL': '"/grains"' },
    build: { rolldownOptions: { input: join(root, 'notes.html') } },
    preview: { host: '127.0.0.1', port: 0 },
  });
  await build(config());
  return preview(config());
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright requires the pattern
  newNetwork: async ({}, use, { outputDir }) => {
    const app = await previewWithServer(join(outputDir, 'app'));
    const { port } = app.httpServer.address() as AddressInfo;
    const cleanUps: (() => void)[] = [];
    await use(async () => {
      const sockets: Socket[] = [];
      let isOnline = true;
      const relay = createServer((socket) => {
        if (!isOnline) return socket.destroy();
        sockets.push(socket);
        pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});
      });
      function setOnline(value: boolean) {
        isOnline = value;
        for (const socket of sockets.splice(0)) socket.destroy();
      }
      cleanUps.push(
        () => relay.close(),
        () => setOnline(false),
      );
      const ownPort = await newPort();
      await once(relay.listen(ownPort, '127.0.0.1'), 'listening');
      return { url: `http://127.0.0.1:${ownPort}/`, setOnline };
    });
    for (const cleanUp of cleanUps) cleanUp();
    await app.close();
  },

  /** Its test fails on an uncaught error in any of its tabs. */
  newProfile: async ({ driven, serve: _serve }, use) => {
    const profiles: BrowserContext[] = [];
    const errors: string[] = [];
    await use(async () => {
      const profile = await driven.newContext();
      profile.on('weberror', (error) => errors.push(String(error.error().stack)));
      profiles.push(profile);
      return profile;
    });
    await Promise.all(profiles.map((profile) => profile.close()));
    expect(errors).toEqual([]);
  },
});

export async function openNotes(profile: BrowserContext, site: string): Promise<Page> {
  const page = await profile.newPage();
  await page.goto(`${site}notes.html`);
  await expect(page.locator('#count')).toContainText('note');
  return page;
}

export const press = (page: Page, name: string | RegExp) => page.getByRole('button', { name }).click();
export const textOf = (page: Page) => page.getByRole('textbox', { name: 'Text' });
export const expectSaved = (page: Page) => expect(page.locator('#saved')).toHaveText('All saved');

/** Leaves the caret at the end of the text. */
export async function writeNote(page: Page, title: string, text: string): Promise<void> {
  await press(page, 'New note');
  await page.keyboard.type(title);
  await page.keyboard.press('Tab');
  await page.keyboard.type(text);
  await expectSaved(page);
}

/** Leaves the caret at the end of the text. */
export async function openNote(page: Page, title: string, text: string): Promise<void> {
  await press(page, new RegExp(`^${title}`));
  await expect(textOf(page)).toHaveValue(text);
  await page.keyboard.press('Control+End');
}

/** In the page. No write ends, in any tab, until the returned function is called. */
export async function blockStorage(): Promise<() => void> {
  const request = indexedDB.open('grainmill-notes');
  await new Promise((resolve) => request.addEventListener('success', resolve));
  const [name = ''] = request.result.objectStoreNames;
  const store = request.result.transaction(name, 'readwrite').objectStore(name);
  let isBlocking = true;
  const hold = () => (isBlocking ? store.get('').addEventListener('success', hold) : request.result.close());
  await new Promise((resolve) => store.get('').addEventListener('success', resolve));
  hold();
  return () => {
    isBlocking = false;
  };
}
