import { readFileSync } from 'node:fs';
import { parse } from 'devalue';
import { live } from 'grainmill';
import { serveInProcess, startInProcess } from 'grainmill/testing';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import * as Y from 'yjs';
import { makeCode, readCode, shelfKeyOf } from './code.js';
import app from './grains.js';
import { contentOf, decode, settingsOf, textOf, titleOf } from './note.js';
import server from './server.js';
import { LONGEST_SENT } from './shelf.js';
import { copy } from './sync.js';

/** As the first version's Back up made it. Its lines are also what that version stored. */
const OLD_BACKUP = readFileSync(new URL('version-1.backup', import.meta.url), 'utf8');
const OLD_NOTES = { Bread: 'rye flour\nend', 旅: '明日は東京へ行きます <b>😀' };
const oldGrains = () =>
  OLD_BACKUP.split('\n')
    .slice(1, -1)
    .map((line) => parse(line));

afterEach(() => vi.useRealTimers());

async function openTab(device = '') {
  const name = expect.getState().currentTestName + device;
  const runtime = await startInProcess(app, { name, onDiagnostic() {} });
  onTestFinished(() => runtime.crash());
  const notebook = runtime.grain('Notebook', 'mine');
  const files = runtime.grain('Files', 'mine');
  const hits = async (query = '', place = 'list') => (await notebook.find(place, query, 1000)).hits;
  return {
    runtime,
    notebook,
    files,
    hits,
    titles: async (query, place) => (await hits(query, place)).map(({ title }) => title).sort(),
    async texts() {
      const notes = await Promise.all((await hits()).map(({ id }) => notebook.read(id)));
      return Object.fromEntries(
        notes
          .map(decode)
          .map(contentOf)
          .map(({ title, text }) => [title, text]),
      );
    },
    async edit(title, change) {
      const { id } = (await hits()).find((hit) => hit.title === title);
      const doc = decode(await notebook.read(id));
      change(doc);
      await notebook.save(id, Y.encodeStateAsUpdate(doc));
    },
    add(contents) {
      const picked = Object.entries(contents).map(([name, part]) => ({
        name,
        blob: new Blob([part]),
      }));
      return files.import(() => picked.splice(0, 3));
    },
  };
}

const append = (text) => (doc) => textOf(doc).insert(textOf(doc).length, text);
const set = (name, value) => (doc) => settingsOf(doc).set(name, value);

test('search finds parts of words, in any script, and follows edits and deletions', async () => {
  const { add, edit, titles, hits } = await openTab();
  await add({ Bread: 'rye flour (a.*)', Café: 'Crème, wheat FLOUR', 旅: '明日は東京へ行きます' });
  for (const [query, found] of [
    ['flo', ['Bread', 'Café']],
    ['flour rye', ['Bread']],
    ['cafe', ['Café']],
    ['東京', ['旅']],
    ['.*', ['Bread']],
  ])
    expect(await titles(query), query).toEqual(found);
  expect((await hits('creme'))[0].excerpt).toEqual(['', 'Crème', ', wheat FLOUR']);
  await add({ Smiles: `${'😀'.repeat(20)} joy` });
  expect((await hits('joy'))[0].excerpt).toEqual([`…${'😀'.repeat(11)} `, 'joy', '']);

  await edit('Bread', append(' spelt'));
  await edit('Café', set('isTrashed', true));
  expect([await titles('spelt'), await titles('flour'), await titles('flour', 'trash')]).toEqual([
    ['Bread'],
    ['Bread'],
    ['Café'],
  ]);
});

test('a note that is longer than a row is kept whole, and frees its rows when it shrinks', async () => {
  const { add, edit, texts } = await openTab();
  const text = 'é1234567'.repeat(200_000);
  await add({ Long: text });
  expect((await texts()).Long === text).toBe(true);
  await edit('Long', (doc) => textOf(doc).delete(3, text.length - 3));
  expect(await texts()).toEqual({ Long: 'é12' });
});

test('an import names every file that it left out or guessed at, and adds nothing twice', async () => {
  const { add, edit, texts } = await openTab();
  const contents = {
    'a.markdown': '\ufeffone\r\ntwo',
    'b.TXT': Buffer.from('\x93Caf\xe9\x94 \x80', 'latin1'),
    'c.txt': Buffer.from('\ufeffПривет', 'utf16le'),
    'log.txt': 'x'.repeat(2_000_001),
    ...Object.fromEntries([1, 2, 3, 4].map((n) => [`${n}.png`, '\0'])),
  };
  const { remarks, ...counts } = await add(contents);
  expect(counts).toEqual({ added: 3, known: 0, refused: 5 });
  expect(remarks.map((remark) => remark.split(':')[0])).toEqual([
    'b.TXT',
    'log.txt',
    '1.png',
    '2.png',
    '3.png',
    '4.png',
  ]);

  await edit('a', append('!'));
  await edit('c', set('isTrashed', true));
  expect(await add(contents)).toMatchObject({ added: 1, known: 2 });
  expect(await add(contents)).toMatchObject({ added: 0, known: 3 });
  expect(await texts()).toEqual({ a: 'one\ntwo!', b: '“Café” €', c: 'Привет' });
});

test('a restore brings back what is missing, and overwrites nothing', async () => {
  const { runtime, files, add, edit, texts } = await openTab();
  await add({ Bread: 'rye\nend', Cake: 'sugar', Tea: 'green' });
  const backup = await files.backUp();
  await runtime.storage.clear();
  expect(await files.restore(backup)).toEqual({ added: 3, copied: 0 });

  await edit('Bread', append(' newer'));
  await edit('Cake', set('isTrashed', true));
  expect(await files.restore(backup)).toEqual({ added: 0, copied: 2 });
  expect(await files.restore(backup)).toEqual({ added: 0, copied: 0 });
  expect(await texts()).toEqual({
    Bread: 'rye\nend newer',
    'Bread (restored)': 'rye\nend',
    'Cake (restored)': 'sugar',
    Tea: 'green',
  });
});

test('a note that was deleted for good is in no list and no backup', async () => {
  const { files, add, edit, titles } = await openTab();
  await add({ Diary: 'a secret' });
  await edit('Diary', (doc) => {
    settingsOf(doc).set('isTrashed', true);
    for (const part of [titleOf(doc), textOf(doc)]) part.delete(0, part.length);
  });
  expect([await titles(), await titles('', 'trash')]).toEqual([[], []]);
  const line = (await (await files.backUp()).text()).split('\n')[1];
  expect(atob(JSON.parse(line).bytes)).not.toMatch(/Diary|secret/);
});

test('a bad backup changes nothing', async () => {
  const { runtime, files, add, titles } = await openTab();
  await add({ Bread: 'rye', Cake: 'sugar' });
  const good = await (await files.backUp()).text();
  await runtime.storage.clear();
  for (const bad of [
    '',
    '{}',
    good.slice(0, -4),
    good.replace(/.{12}"}\nend/, '"}\nend'),
    OLD_BACKUP.replace('"Bread"', '7'),
  ])
    await expect(files.restore(new Blob([bad]))).rejects.toThrow('Nothing was restored');
  expect(await titles()).toEqual([]);
});

test('reminders come due in order, also those set in a tab that has closed', async () => {
  vi.useFakeTimers();
  const first = await openTab();
  await first.add({ late: '', soon: '', dismissed: '' });
  for (const [title, ms] of Object.entries({ late: 120_000, soon: 60_000, dismissed: 30_000 }))
    await first.edit(title, set('remindAt', Date.now() + ms));
  await first.edit('dismissed', set('remindAt', 0));
  await first.runtime.crash();

  const due = live((await openTab()).notebook).due();
  onTestFinished(due.subscribe(() => {}));
  for (const titles of [[], ['soon'], ['soon', 'late']]) {
    await vi.advanceTimersByTimeAsync(titles.length ? 60_000 : 5_000);
    expect(due.current.value.map(({ title }) => title)).toEqual(titles);
  }
});

test("the first version's notes move over once, with their reminders, though two tabs start together", async () => {
  const [first, second] = [await openTab(), await openTab()];
  await first.runtime.storage.import(oldGrains());
  await Promise.all([first.files.upgrade(), second.files.upgrade()]);
  expect(await first.texts()).toEqual(OLD_NOTES);
  const { key, state } = oldGrains()[1];
  expect(contentOf(decode(await first.notebook.read(key))).remindAt).toBe(state.remindAt);
  for await (const { type, isInitial } of first.runtime.storage.export())
    expect(type === 'Note' && !isInitial).toBe(false);
  expect(await first.files.restore(new Blob([OLD_BACKUP]))).toEqual({ added: 0, copied: 0 });
});

test("the first version's backups are restored", async () => {
  const { files, texts } = await openTab();
  expect(await files.restore(new Blob([OLD_BACKUP]))).toEqual({ added: 2, copied: 0 });
  expect(await texts()).toEqual(OLD_NOTES);
});

test('a code may be typed loosely, but not wrongly', () => {
  const code = makeCode();
  expect(readCode(` ${code.toUpperCase().replaceAll('-', ' ')}\n`)).toBe(code);
  for (const typed of ['', 'password', code.slice(0, -1), `${code}0`, `${code.slice(0, -1)}x`])
    expect(() => readCode(typed)).toThrow('not a code');
});

function startServer() {
  const running = serveInProcess(server, { onDiagnostic() {} });
  onTestFinished(() => running.stop());
  return (code, key = shelfKeyOf(code)) => running.connect({ token: () => code }).grain('Shelf', key);
}

async function syncAll(shelf, ...devices) {
  for (const { notebook } of devices) await copy(notebook, shelf, LONGEST_SENT);
  for (const { notebook } of devices) await copy(shelf, notebook);
}

test('devices merge their edits, double nothing that both imported, and then come to rest', async () => {
  const shelf = startServer()(makeCode());
  const [home, work] = [await openTab('home'), await openTab('work')];
  for (const device of [home, work]) await device.add({ Plan: 'both' });
  await home.add({ Long: 'x'.repeat(2_000_000) });
  await home.edit('Plan', (doc) => textOf(doc).insert(0, 'home '));
  await work.edit('Plan', append(' work'));
  await syncAll(shelf, home, work);
  for (const device of [home, work]) {
    const { Plan, Long } = await device.texts();
    expect([Plan, Long.length]).toEqual(['home both work', 2_000_000]);
  }
  const heads = () => Promise.all([shelf, home.notebook, work.notebook].map((each) => each.head()));
  const before = await heads();
  await syncAll(shelf, home, work);
  expect(await heads()).toEqual(before);
});

test('a note that is too long to send holds up no other, and follows once it is shortened', async () => {
  const shelf = startServer()(makeCode());
  const [home, work] = [await openTab('home'), await openTab('work')];
  await home.add({ Long: 'kept' });
  await home.edit('Long', append('x'.repeat(4_500_000)));
  await home.add({ Short: 'sent' });
  await syncAll(shelf, home, work);
  expect([await home.notebook.tooLong(), await work.texts()]).toEqual(['Long', { Short: 'sent' }]);

  await home.edit('Long', (doc) => textOf(doc).delete(4, 4_500_000));
  await syncAll(shelf, home, work);
  expect([await home.notebook.tooLong(), await work.texts()]).toEqual([
    undefined,
    { Long: 'kept', Short: 'sent' },
  ]);
});

test('a device that was erased, and a server that lost its data, get everything again', async () => {
  const code = makeCode();
  const [home, work] = [await openTab('home'), await openTab('work')];
  await home.add({ Plan: 'kept' });
  const shelf = startServer()(code);
  await syncAll(shelf, home);
  await home.runtime.storage.clear();
  await syncAll(shelf, home);
  await syncAll(startServer()(code), home, work);
  expect(await work.texts()).toEqual({ Plan: 'kept' });
});

test("a code reaches no other code's notes", async () => {
  const shelfOf = startServer();
  const [mine, theirs] = [makeCode(), makeCode()];
  const home = await openTab();
  await home.add({ Diary: 'private' });
  await syncAll(shelfOf(mine), home);
  expect(await shelfOf(theirs).changesAfter(0)).toEqual([]);
  for (const token of [theirs, shelfKeyOf(mine), undefined])
    await expect(shelfOf(token, shelfKeyOf(mine)).changesAfter(0)).rejects.toMatchObject({ code: 'DENIED' });
});
