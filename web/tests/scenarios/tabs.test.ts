// Who hosts an origin grain, and what happens when that changes. The simulation combines these at random.

import { expect, vi } from 'vitest';
import { commonChannel, inboxOf, lockOf, VERSION } from '../../hosts/tabs/messages.js';
import { live, observer, oneWay } from '../../index.js';
import { siteOf } from '../../testing/simulate.js';
import { Site } from '../../testing/site.js';
import { Grain, host } from '../../worker.js';
import { scenario, until } from './harness.fixture.js';
import { activationsOf, collect, keepBusy, ONE_WORKER, outcome, range, sleep } from './helpers.fixture.js';
import { app, few, Local, openTab, openTabs, ownerAndGuest } from './tabs.fixture.js';

const ascending = (list) => list.toSorted((a, b) => a - b);
const add = (tab, count) => Promise.all(range(count).map(() => outcome(tab.grain('Counter', 'a').add())));
const hostedBy = async (tab) => (await tab.inspect()).originGrains;
const tabs = (title, body) => scenario(title, body, few);

/** Some other script of the origin. */
const stranger = () => ({ hasEnded: false, post: (task) => queueMicrotask(task), onEnd() {} });

tabs('three tabs share one counter, each in its order', async (t) => {
  const all = await openTabs(t, 3);
  const answers = await Promise.all(all.map((tab) => add(tab, 50)));
  for (const own of answers) expect(own).toEqual(ascending(own));
  expect(ascending(answers.flat())).toEqual(range(150).map((index) => index + 1));
  expect((await Promise.all(all.map(hostedBy))).flat()).toEqual(['Counter/a']);
  expect(t.diagnostics).toEqual([]);
});

tabs('when the owner stops under load, no call of another tab fails', async (t) => {
  const [owner, ...others] = await openTabs(t, 3);
  await add(owner, 1);
  const calls = others.map((tab) => add(tab, 50));
  await add(owner, 1);
  await owner.stop();
  const answers = await Promise.all(calls);
  for (const own of answers) expect(own).toEqual(ascending(own));
  expect(answers.flat().filter(Number.isInteger)).toHaveLength(100);
  expect(await add(others[0], 1)).toEqual([103]);
  expect(t.diagnostics).toEqual([]);
});

tabs('when the owner crashes under load, every call settles and no acknowledged write is lost', async (t) => {
  const [owner, ...others] = await openTabs(t, 3);
  await add(owner, 1);
  const before = await Promise.all(others.map((tab) => add(tab, 1)));
  const calls = others.map((tab) => add(tab, 50));
  await add(owner, 1);
  await owner.crash();
  await until(() => t.diagnostics.length === 2);
  const answers = [...before, ...(await Promise.all(calls)), await add(others[0], 1)].flat();
  const counts = answers.filter((answer) => answer !== 'WORKER_LOST');
  expect(counts.every(Number.isInteger)).toBe(true);
  expect(new Set(counts).size).toBe(counts.length);
  expect(answers.at(-1)).toBe(Math.max(...counts));
  expect(answers.at(-1)).toBeLessThanOrEqual(105);
});

tabs('a tab that drains lets go of a grain that another tab waits for', async (t) => {
  const { owner, near, far } = await ownerAndGuest(t);
  const slow = owner.grain('Shared', 'b').wait(undefined, 3000);
  await near.tab();
  const stopping = owner.stop({ graceMs: 10_000 });
  await sleep(10);
  expect(await far.tab()).toBe(1);
  expect(Date.now()).toBeLessThan(1000);
  await Promise.all([slow, stopping]);
});

tabs('a frozen owner is taken over, and can neither write nor answer when it thaws', async (t) => {
  const [owner, guest] = await openTabs(t, 2);
  await add(owner, 1);
  const thaw = await t.simulations.get(owner).freeze();
  t.defer(thaw);
  const late = add(owner, 1);
  expect(await add(guest, 2)).toEqual([2, 3]);
  expect(Date.now()).toBeGreaterThanOrEqual(5000);
  thaw();
  const [answer] = await late;
  expect([4, 'WORKER_LOST']).toContain(answer);
  expect(await add(owner, 1)).toEqual([answer === 4 ? 5 : 4]);
  expect([await hostedBy(owner), await hostedBy(guest)]).toEqual([[], ['Counter/a']]);
});

tabs('a grain that was taken over closes its files when it thaws, and cannot store', async (t) => {
  const endings = [];
  class File extends Grain {
    static options = { scope: 'origin', persistent: true };
    state = {};
    touch() {}
    async onDeactivate(reason) {
      const write = async () => this.ctx.writeState();
      endings.push([reason, await outcome(write())]);
    }
  }
  const files = host({ grains: { File } });
  const [owner, guest] = [await openTab(t, {}, files), await openTab(t, {}, files)];
  await owner.grain('File', 'a').touch();
  const thaw = await t.simulations.get(owner).freeze();
  t.defer(thaw);
  await guest.grain('File', 'a').touch();
  thaw();
  await until(() => endings.length > 0);
  expect(endings).toEqual([['moved', 'INVALID_OPERATION']]);
});

tabs('an owner that is warned lets go, and a slow request causes no takeover', async (t) => {
  const { owner, far } = await ownerAndGuest(t);
  await far.wait(undefined, 20_000);
  expect(await far.tab()).toBe(0);
  t.simulations.get(owner).warn();
  await until(async () => (await hostedBy(owner)).length === 0);
  // The page may hear of it before the lock manager does. A real one waits 250 ms.
  await sleep(1);
  t.defer(await t.simulations.get(owner).freeze());
  expect(await far.tab()).toBe(1);
  expect(Date.now()).toBeLessThan(21_000);
  expect(t.diagnostics).toEqual([]);
});

tabs(
  'a page that goes to the back/forward cache gives its origin grains up, and keeps the others',
  async (t) => {
    const { owner, near, far } = await ownerAndGuest(t, { schedulers: ONE_WORKER });
    await owner.grain('Local', 'l').add();
    t.simulations.get(owner).warn();
    // As long as a real page waits for its workers.
    await sleep(250);
    const thaw = await t.simulations.get(owner).freeze();
    t.defer(thaw);
    expect(await far.tab()).toBe(1);
    expect(Date.now()).toBeLessThan(1000);
    thaw();
    expect([await near.tab(), await owner.grain('Local', 'l').add(), t.diagnostics]).toEqual([1, 2, []]);
  },
);

tabs('a grain answers beside a neighbour whose every turn outlasts its lease', async (t) => {
  const tab = await openTab(t, { workers: 1, callTimeoutMs: 100_000 });
  keepBusy(t, 8, () => tab.grain('Local', 'l').burn(250));
  expect(await add(tab, 3)).toEqual([1, 2, 3]);
});

tabs('calls that a stopping owner gives back keep their callbacks, observers and signals', async (t) => {
  const [owner, guest, third] = await openTabs(t, 3);
  const [near, far, other] = [owner, guest, third].map((tab) => tab.grain('Shared', 'a'));
  await near.tab();
  await Promise.all([far.tab(), other.tab()]);
  const slow = near.wait(undefined, 100);
  await until(async () => (await near.log()).length > 0);
  const heard = [];
  const controller = new AbortController();
  const ask = async (number) => number;
  const calls = [
    far.watch(observer((value) => heard.push(value))),
    other.tab(),
    far.report(() => {}, ask),
    collect(far.numbers(2)),
  ];
  const waiting = far.wait(controller.signal);
  await sleep(10);
  await Promise.all([slow, owner.stop()]);
  await until(async () => (await other.log()).includes('waiting'));
  controller.abort('enough');
  await waiting;
  expect((await Promise.all(calls)).slice(2)).toEqual([
    [20, -1],
    [0, 1],
  ]);
  await other.tell('news');
  await until(() => heard.length > 0);
  expect(await other.log()).toContain('aborted: enough');
});

tabs(
  'a calling tab that stops delivers its one-way calls, and does not wait for its live values',
  async (t) => {
    const { guest, near, far } = await ownerAndGuest(t);
    const length = live(far).length();
    t.defer(length.subscribe(() => {}));
    await until(() => length.current.status === 'ready');
    await guest.grain('Shared', 'b').tab();
    await far.watch(observer(() => {}));
    const third = await openTab(t);
    oneWay(third.grain('Shared', 'a')).note('bye');
    await third.stop();
    await until(() => length.current.value === 1);
    await guest.stop();
    expect(Date.now()).toBeLessThan(400);
    await until(async () => (await near.log()).join() === 'bye,unwatched');
    expect(t.diagnostics).toEqual([]);
  },
);

tabs("an owner that lets go gives back another tab's calls that wait behind its own", async (t) => {
  const { owner, near, far } = await ownerAndGuest(t);
  await far.tab();
  const calls = [near.wait(undefined, 100), near.tab()];
  await sleep(10);
  calls.push(far.tab());
  await sleep(10);
  t.simulations.get(owner).warn();
  expect(await Promise.all(calls)).toEqual([undefined, 1, 1]);
  expect(Date.now()).toBeLessThan(1000);
});

tabs("a frozen tab does not keep the others from hearing of the owner's end", async (t) => {
  const { owner, guest, far } = await ownerAndGuest(t);
  await far.tab();
  t.defer(await t.simulations.get(guest).freeze());
  const call = outcome((await openTab(t)).grain('Shared', 'a').wait());
  await sleep(10);
  await owner.crash();
  expect(await call).toBe('WORKER_LOST');
  expect(Date.now()).toBeLessThan(1000);
});

for (const ending of ['crash', 'freeze']) {
  tabs(`after the owner's ${ending}, observers end, streams fail and live values go on`, async (t) => {
    const [owner, guest] = await openTabs(t, 2);
    await Promise.all([add(owner, 1), owner.grain('Shared', 'a').tab()]);
    const far = guest.grain('Shared', 'a');
    const watcher = observer(() => {});
    await far.watch(watcher);
    const stream = far.numbers(Infinity);
    await stream.next();
    const count = live(guest.grain('Counter', 'a')).count();
    t.defer(count.subscribe(() => {}));
    await until(() => count.current.value === 1);
    if (ending === 'crash') await owner.crash();
    else t.defer(await t.simulations.get(owner).freeze());
    expect(await outcome(collect(stream))).toBe('WORKER_LOST');
    await until(() => watcher.signal.aborted);
    await add(guest, 1);
    const [latest] = await add(guest, 1);
    await until(() => count.current.value === latest);
    expect(t.diagnostics.flatMap(({ kind, grains }) => (kind === 'worker-lost' ? grains : []))).toContain(
      'Shared/a',
    );
  });
}

tabs('a tab keeps nothing for a grain that it no longer calls', async (t) => {
  const { guest, far } = await ownerAndGuest(t);
  t.makeWorkInstant();
  const watcher = observer(() => {});
  await far.watch(watcher);
  await sleep(61_000);
  expect(vi.getTimerCount()).toBe(0);
  watcher.dispose();
  await sleep(1000);
  expect(await activationsOf(guest)).toBe(0);
  expect(vi.getTimerCount()).toBe(0);
  expect(await far.tab()).toBe(0);
});

tabs('tabs of different builds serve the methods that they share', async (t) => {
  class Shared extends Grain {
    static options = { scope: 'origin' };
    numbers() {}
    tab() {
      return this.ctx.config.tab;
    }
    fail() {}
  }
  const { near } = await ownerAndGuest(t);
  const newer = await openTab(t, { classes: {}, errors: {} }, host({ grains: { Local, Shared } }));
  const far = newer.grain('Shared', 'a');
  expect(await far.tab()).toBe(0);
  await expect(far.fail()).rejects.toThrow(/No funds|Overdrawn|Money/);
  expect([await far.tab(), await near.tab()]).toEqual([0, 0]);
  expect([await far.numbers(), await near.tab()]).toEqual([undefined, 2]);
  expect([await collect(near.numbers(2)), await far.tab()]).toEqual([[0, 1], 0]);
});

tabs('a grain that the last release hosts gives an error, and no second activation', async (t) => {
  const [site, thread] = [siteOf(t.name), stranger()];
  const name = '["Shared","a"]';
  const release = await new Promise((held) =>
    site.locksFor(thread).request(lockOf(t.name, name), {}, () => new Promise(held)),
  );
  const channel = site.openChannel(thread, commonChannel(t.name));
  channel.onmessage = () => channel.postMessage({ grainmill: 1, from: 'older', mine: [[name, 1]] });
  const tab = await openTab(t);
  await expect(tab.grain('Shared', 'a').tab()).rejects.toThrow(/another release of grainmill.*Reload/);
  expect(await hostedBy(tab)).toEqual([]);
  channel.close();
  release();
  expect(await tab.grain('Shared', 'a').tab()).toBe(0);
});

tabs('a tab of the last release is told in its inbox that it cannot have a grain', async (t) => {
  const [site, thread, heard] = [siteOf(t.name), stranger(), []];
  const name = '["Shared","a"]';
  const { near } = await ownerAndGuest(t);
  site.openChannel(thread, inboxOf('older')).onmessage = ({ data }) => heard.push(data);
  site.openChannel(thread, commonChannel(t.name)).postMessage({ grainmill: 1, from: 'older', who: [name] });
  await until(() => heard.length > 0);
  expect(heard).toMatchObject([{ grainmill: VERSION, mine: [[name, 0]] }]);
  expect(await near.tab()).toBe(0);
});

tabs('only its addressee gets a copy of a call or a reply', async (t) => {
  const site = siteOf(t.name);
  const { openChannel } = site;
  const listeners = new Set();
  vi.spyOn(site, 'openChannel').mockImplementation((thread, name) => {
    // A channel costs a copy whether or not anything listens to it.
    openChannel.call(site, thread, name).onmessage = ({ data }) => data.frames && listeners.add(thread);
    return openChannel.call(site, thread, name);
  });
  const shared = (await openTabs(t, 5, { schedulers: ONE_WORKER })).map((tab) => tab.grain('Shared', 'a'));
  for (const each of shared) await each.tab();
  await sleep(10);
  listeners.clear();
  await shared[1].tab();
  await sleep(10);
  expect(listeners.size).toBe(2);
});

tabs('runtimes with different names never meet', async (t) => {
  const site = new Site();
  const answers = [];
  for (const name of ['one', 'other']) {
    const tab = await t.start(app, { name, memoryBytes: 2 ** 20, config: { tab: name } }, { site });
    answers.push(await tab.grain('Shared', 'a').tab());
  }
  expect(answers).toEqual(['one', 'other']);
});

tabs('garbage on the channels is ignored', async (t) => {
  const site = siteOf(t.name);
  const opened = vi.spyOn(site, 'openChannel');
  const { near, far } = await ownerAndGuest(t);
  await far.tab();
  const junk = [null, undefined, 7, 'text', {}, [], [null], [[]], [[7, {}]], [['reply']], new Map()];
  const fields = ['grainmill', 'from', 'who', 'busy', 'taken', 'mine', 'frames', 'versions', 'meets'];
  const messages = junk.flatMap((value) => [
    value,
    ...fields.map((field) => ({ grainmill: VERSION, from: 'nobody', [field]: value })),
  ]);
  const waiting = far.wait(undefined, 100);
  for (const name of new Set(opened.mock.calls.map(([, each]) => each))) {
    const channel = site.openChannel(stranger(), name);
    for (const message of messages) channel.postMessage(message);
  }
  await waiting;
  expect([await near.tab(), await far.tab()]).toEqual([0, 0]);
  expect(t.diagnostics).toEqual([]);
});

tabs('where locks are missing or refused, the call fails and says so', async (t) => {
  const refusing = { request: () => Promise.reject(new DOMException('Denied.', 'SecurityError')) };
  for (const locks of [undefined, refusing]) {
    const site = Object.assign(new Site(), { locksFor: () => locks });
    const tab = await t.start(app, { memoryBytes: 2 ** 20, config: { tab: 0 } }, { site });
    for (const _ of range(2)) await expect(tab.grain('Shared', 'a').tab()).rejects.toThrow(/needs Web Locks/);
    expect(await tab.grain('Local', 'l').tab()).toBe(0);
  }
});

tabs('an app with no origin grain opens no channel, and takes only its workers’ locks', async (t) => {
  const tab = await openTab(t, {}, host({ grains: { Local } }));
  await tab.grain('Local', 'l').tab();
  expect(siteOf(t.name).namesInUse.filter((name) => !name.startsWith('grainmill worker '))).toEqual([]);
  expect(await hostedBy(tab)).toEqual([]);
});
