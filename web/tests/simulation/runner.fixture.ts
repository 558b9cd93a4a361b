// Runs one program under fake timers: its steps, then to a standstill, then with every cause of waiting
// taken away, then to rest, and then stops every tab.

import { setImmediate } from 'node:timers/promises';
import { afterAll, beforeAll, vi } from 'vitest';
import { Site } from '../../testing/site.js';
import { violationIn } from './checker.fixture.js';
import { staleLiveValue } from './feature-rules.fixture.js';
import { appOf, enter } from './grains.fixture.js';
import { History, NEVER } from './history.fixture.js';
import { TAKEOVER_MS } from './program.fixture.js';
import { send } from './script.fixture.js';
import { pick, plainCall, steps } from './steps.fixture.js';
import { WatchedStorage } from './storage.fixture.js';
import { Tab } from './tab.fixture.js';
import { runThreads, Violation } from './threads.fixture.js';
import { unexplainedWait } from './waits.fixture.js';

/** Longer than the runtime may hold a request back, and than `onDeactivate`, `stop` and takeovers may take. */
const LONGEST_SILENCE_MS = 12_000;
const MOST_TIMERS = 2000;

/** One site: its tabs, the storage that they share, and the clock. */
class World {
  site = new Site();
  abortReason = new Error('aborted');
  #release;
  released = new Promise((resolve) => {
    this.#release = resolve;
  });
  #seed;

  constructor(program, seed) {
    this.program = program;
    this.history = new History(program);
    this.storage = new WatchedStorage(this.history, this.site.records);
    this.app = appOf(program.grains, program.filtered);
    this.#seed = seed;
  }

  get readyTabs() {
    return this.history.tabs.filter(({ isReady }) => isReady);
  }

  get frozenTabs() {
    return this.history.tabs.filter(({ isFrozen }) => isFrozen);
  }

  async open(shape) {
    const tab = new Tab(this.history, shape);
    await tab.open(this, this.#seed + tab.id * 2 ** 20);
  }

  /** The page that takes a step. One that has stopped does so only if no other can. */
  tabFor({ tab: nth = 0, atOwner }) {
    const { tabs, activations } = this.history;
    const owner = activations.findLast(({ grain }) => grain.isOrigin)?.tab;
    if (atOwner && owner?.endedAt === NEVER && !owner.isFrozen) return owner;
    return pick(this.readyTabs, nth) ?? tabs.find(({ isFrozen, hasCrashed }) => !isFrozen && !hasCrashed);
  }

  send(tab, plan) {
    return send(this, tab.route, plan).request;
  }

  async run(tasks = Infinity) {
    await runThreads(this.history.tabs, tasks);
    if (tasks === Infinity) this.history.noticeCalm();
  }

  #goToNextTimer() {
    vi.advanceTimersToNextTimer();
    for (const tab of this.history.tabs) tab.noticeSilence();
  }

  /** Threads that have work to do are stalled until the first timer, unless that could overrun a limit. */
  async pass(ms) {
    if (this.history.grains.some(({ options }) => options.requestLimitMs)) await this.run();
    let isOver = false;
    setTimeout(() => {
      isOver = true;
    }, ms);
    for (this.#goToNextTimer(); !isOver; this.#goToNextTimer()) await this.run();
  }

  /** Lets time pass until `complaint` has nothing to say. */
  async until(complaint, longestSilenceMs = LONGEST_SILENCE_MS) {
    const { history } = this;
    for (let timers = 0; ; timers++) {
      await this.run();
      const text = complaint();
      if (!text) return;
      const isSilent = history.msBetween(history.log.length - 1, NEVER) > longestSilenceMs;
      if (isSilent || timers > MOST_TIMERS || vi.getTimerCount() === 0) throw new Violation(text);
      this.#goToNextTimer();
    }
  }

  settle() {
    return this.until(() => unexplainedWait(this.history));
  }

  release() {
    const { history } = this;
    history.releasedAt = history.note('every cause of waiting is taken away');
    for (const request of [...history.requests]) if (request.isStream) request.giveUp();
    for (const grain of history.grains) grain.hooks = { onActivate: [], onDeactivate: [] };
    this.storage.failures = { read: 0, write: 0 };
    for (const tab of history.tabs) tab.recall();
    this.#release();
  }

  async end() {
    for (const tab of this.history.tabs) await tab.crash();
    for (const watch of this.history.watches) watch.end();
    await setImmediate();
    vi.clearAllTimers();
  }
}

/** Once the causes have gone, every tab reaches every grain. */
async function deactivateAll(world) {
  for (const tab of world.readyTabs) {
    for (const grain of world.history.grains.keys())
      world.send(tab, { ...plainCall, grain, script: [{ do: 'deactivate' }], mustSucceed: true });
  }
  await world.settle();
}

async function comeToRest(world) {
  const unstarted = world.history.requests.filter(
    ({ kind, starts }) => kind === 'oneWay' && starts.length === 0,
  );
  await deactivateAll(world);
  await world.until(() => vi.getTimerCount() > 0 && '9, freeing: timers go on while all is idle', Infinity);
  // A one-way call that passed for dropped was only waiting, and may have activated grains since.
  if (unstarted.some(({ starts }) => starts.length > 0)) await comeToRest(world);
}

async function play(world, program) {
  const { history } = world;
  const { tabs, grains } = history;
  for (const shape of [program, ...(program.otherTabs ?? [])]) await world.open(shape);
  for (const tab of program.startsRecalled ? tabs : []) tab.recall(tab.workers);
  for (const step of program.steps) {
    const tab = world.tabFor(step);
    if (!tab) break;
    if (step.do !== 'send') history.note(`step in ${tab.name}: ${step.do}`);
    const waiting = steps[step.do](world, tab, step);
    if (waiting) await waiting;
    if (step.tasks > 0) await world.run(step.tasks);
  }
  // First with the frozen tabs as they are, since they must not hold up the rest.
  await world.settle();
  for (const tab of tabs) tab.thaw();
  await world.settle();
  world.release();
  await world.settle();
  if (history.troubles.some(({ kind }) => kind === 'silence')) await world.pass(TAKEOVER_MS / 2);

  const hasReminders = () => grains.some(({ storedReminders }) => storedReminders.at(-1).isThere);
  // With no persistent type, a tab learns of another's reminders only at its own start (docs/persistence.md).
  const isUnheard =
    tabs.some(({ wasCutShort }) => wasCutShort) && !grains.some(({ options }) => options.persistent);
  if (world.readyTabs.length === 0 || (isUnheard && hasReminders())) await world.open(program);
  await world.until(() => hasReminders() && '4, reminders: one is stored, and does not tick', Infinity);

  const catchUp = () => world.until(() => unexplainedWait(history) ?? staleLiveValue(history));
  await catchUp();
  // The next activations load what these have stored, perhaps in another tab, and live values follow them.
  if (tabs.length > 1) await deactivateAll(world).then(catchUp);
  for (const watch of history.watches) watch.end();
  await comeToRest(world);
  for (const { name, runtime } of world.readyTabs)
    if (runtime.unsaved.current.value !== 0)
      throw new Violation(`4, settling: ${name} counts unsaved calls at rest`);
  for (const tab of world.readyTabs) await tab.measureRest();
  for (const tab of world.readyTabs) tab.stop(0);
  await world.settle();
  if (vi.getTimerCount() > 0) throw new Violation('9, freeing: timers outlive their tabs');
  if (world.site.namesInUse.length > 0)
    throw new Violation(`9, freeing: locks or channels outlive their tabs: ${world.site.namesInUse}`);
}

/** A file that runs programs calls this first. */
export function fakeTheClock() {
  beforeAll(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] }));
  afterAll(() => void vi.useRealTimers());
}

/** Gives the history, and the first guarantee that it breaks, if any. */
export async function runProgram(program, seed) {
  const world = new World(program, seed);
  const { history } = world;
  enter(world);
  try {
    await play(world, program);
    return { history, violation: violationIn(history) };
  } catch (error) {
    return { history, violation: error instanceof Violation ? error.message : `thrown: ${error.stack}` };
  } finally {
    const { length } = history.log;
    await world.end();
    history.log.length = length;
  }
}
