import type { Page } from '@playwright/test';
import { expect } from './demo/fixtures.js';
import {
  blockStorage,
  expectSaved,
  openNote,
  openNotes,
  press,
  test,
  textOf,
  writeNote,
} from './demo/notes.js';

const MARKUP = '<img src=x onerror=alert(1)>';
const SENTENCE = 'The end of this sentence is kept.';

const pick = (page: Page, selector: string, files: Record<string, Buffer>) =>
  page
    .locator(selector)
    .setInputFiles(Object.entries(files).map(([name, buffer]) => ({ name, buffer, mimeType: 'text/plain' })));

test.describe.configure({ timeout: 120_000 });

test('a tab that is closed at once keeps every key, or asks first', async ({ site, serve, newProfile }) => {
  const [profile, url] = [await newProfile(), await serve(site)];
  const page = await openNotes(profile, url);
  await writeNote(page, 'Diary', '');
  const release = await page.evaluateHandle(blockStorage);
  await page.keyboard.type('Slow disk. ');
  await expect(page.locator('#saved')).toHaveText('Saving…');
  const asked = page.waitForEvent('dialog');
  await page.close({ runBeforeUnload: true });
  await (await asked).dismiss();
  await release.evaluate((release) => release());
  await expectSaved(page);

  const askedAgain = page.waitForEvent('dialog').catch(() => undefined);
  await page.keyboard.type(SENTENCE);
  await page.close({ runBeforeUnload: true });
  // None comes if all was saved in time, and the tab has closed.
  const dialog = await askedAgain;
  if (dialog) {
    await dialog.dismiss();
    await expectSaved(page);
    await page.close();
  }
  await openNote(await openNotes(profile, url), 'Diary', `Slow disk. ${SENTENCE}`);
});

test('two tabs type in one note, and one goes on when the host closes', async ({
  site,
  serve,
  newProfile,
}) => {
  const [profile, url] = [await newProfile(), await serve(site)];
  const host = await openNotes(profile, url);
  await writeNote(host, 'Plan', 'left |');
  await host.keyboard.press('ArrowLeft');
  const guest = await openNotes(profile, url);
  await openNote(guest, 'Plan', 'left |');

  const words = (word: string) => [0, 1, 2, 3].map((n) => ` ${word}${n}`).join('');
  await Promise.all([
    host.keyboard.type(words('alpha'), { delay: 10 }),
    guest.keyboard.type(words('beta'), { delay: 10 }),
  ]);
  const merged = `left ${words('alpha')}|${words('beta')}`;
  for (const page of [host, guest]) await expect(textOf(page)).toHaveValue(merged);

  // So that the guest's first keys are in the host, unsaved, when it goes.
  await expectSaved(host);
  await host.evaluateHandle(blockStorage);
  await guest.keyboard.type(' one');
  await Promise.all([host.close(), guest.keyboard.type(' two three', { delay: 20 })]);
  await expectSaved(guest);
  await guest.reload();
  await openNote(guest, 'Plan', `${merged} one two three`);
});

test('a word that is being composed, and undo, outlast a change from another tab', async ({
  site,
  serve,
  newProfile,
}) => {
  const [profile, url] = [await newProfile(), await serve(site)];
  const page = await openNotes(profile, url);
  await writeNote(page, 'Trip', '|');
  const other = await openNotes(profile, url);
  await openNote(other, 'Trip', '|');
  await other.keyboard.press('Home');
  async function expectInBoth(text: string) {
    for (const each of [page, other]) await expect(textOf(each)).toHaveValue(text);
  }

  const ime = await profile.newCDPSession(page);
  await ime.send('Input.imeSetComposition', { text: 'とう', selectionStart: 2, selectionEnd: 2 });
  await expectInBoth('|とう');
  await other.keyboard.insertText('to');
  await expect(page.locator('.results li')).toContainText('to|とう');
  await ime.send('Input.insertText', { text: '東京' });
  await expectInBoth('to|東京');

  await other.keyboard.press('Control+z');
  await expectInBoth('|東京');
  await other.keyboard.press('Control+Shift+z');
  await expectInBoth('to|東京');
});

test('files are read as they were saved, and an erase stops an import in another tab', async ({
  site,
  serve,
  newProfile,
}) => {
  const [profile, url] = [await newProfile(), await serve(site)];
  const [first, second] = [await openNotes(profile, url), await openNotes(profile, url)];
  await pick(first, '[type=file][multiple]', {
    'West.txt': Buffer.from('Café déjà vu', 'latin1'),
    'East.markdown': Buffer.from('\ufeffПривет', 'utf16le'),
    [`${MARKUP}.md`]: Buffer.from(MARKUP),
  });
  await openNote(second, 'West', 'Café déjà vu');
  await openNote(second, 'East', 'Привет');
  await expect(second.locator('.results b', { hasText: 'img' })).toHaveText(MARKUP);
  const download = second.waitForEvent('download');
  await press(second, 'Back up');
  const backup = await (await download).path();

  await first.locator('[type=file][multiple]').evaluate((input: HTMLInputElement) => {
    // The same few, so often that the import cannot end before the erase.
    const few = Array.from({ length: 100 }, (_, n) => new File(['text'], `${n}.txt`));
    Object.defineProperty(input, 'files', { value: Array(5_000).fill(few).flat() });
    input.dispatchEvent(new Event('change', { bubbles: true }));
  });
  await expect(second.locator('#count')).not.toHaveText('3 notes');
  second.once('dialog', (dialog) => dialog.accept());
  await press(second, 'Erase everything');
  await expect(second.locator('#outcome')).toHaveText('Erased everything.');
  await expect(first.locator('#outcome')).toHaveText('Stopped: everything was erased.');
  await expect(textOf(second)).toHaveCount(0);

  await second.locator('[type=file]:not([multiple])').setInputFiles(backup);
  for (const page of [first, second]) await expect(page.locator('#count')).toHaveText('3 notes');
});

test('a phone shows the open note, and no slip of a finger loses anything', async ({
  site,
  serve,
  newProfile,
}) => {
  const page = await openNotes(await newProfile(), await serve(site));
  await page.setViewportSize({ width: 360, height: 640 });
  await expect(page.getByText('Sync is off')).toBeVisible();
  await writeNote(page, 'Milk', 'Buy some');
  await page.getByRole('button', { name: '1 day' }).dblclick();
  await expect(page.getByText('Reminder:')).toBeVisible();
  await page.getByRole('button', { name: 'Delete', exact: true }).dblclick();
  await expect(page.locator('#count')).toHaveText('0 notes');
  await press(page, 'Undo');
  await press(page, 'All notes');
  await openNote(page, 'Milk', 'Buy some');
  await expect(textOf(page)).toBeFocused();
  await expect(textOf(page)).toBeInViewport({ ratio: 1 });
});

test('two profiles share a note, and one that was offline catches up', async ({ newNetwork, newProfile }) => {
  const [steady, flaky] = [await newNetwork(), await newNetwork()];
  const [home, train] = [
    await openNotes(await newProfile(), steady.url),
    await openNotes(await newProfile(), flaky.url),
  ];
  await writeNote(home, 'Trip', '|');
  await home.locator('#sync').click();
  await press(home, 'Make a secret code');
  await train.locator('#sync').click();
  await train.getByLabel('Secret code').fill(await home.locator('#code').innerText());
  await press(train, 'Join');
  for (const page of [home, train]) await openNote(page, 'Trip', '|');
  await home.keyboard.press('Home');

  const type = (word: string) =>
    Promise.all([
      home.keyboard.type(`${word} `, { delay: 20 }),
      train.keyboard.type(` ${word}`, { delay: 20 }),
    ]);
  await type('before');
  flaky.setOnline(false);
  await type('during');
  await expectSaved(train);
  await expect(train.locator('#sync')).toContainText('Offline');
  await expect(home.locator('#sync')).toHaveText('Synced');
  await expect(textOf(train)).not.toHaveValue(/during \|/);
  flaky.setOnline(true);
  await type('after');
  for (const page of [home, train]) {
    await expect(textOf(page)).toHaveValue('before during after | before during after');
    await expect(page.locator('#sync')).toHaveText('Synced');
  }
});
