// Runs one of the bank's programs under fake timers, and records what the pages were told and what was stored.
// A field named `…At` is a place in the log.

import { setImmediate } from 'node:timers/promises';
import { live, withOptions } from 'grainmill';
import { vi } from 'vitest';
import { arrive } from '../../../resource-manager/scheduler.fixture.js';
import { OWN } from '../../../storage/record-keys.js';
import { Random } from '../../../testing/random.js';
import { simulate } from '../../../testing/simulate.js';
import { Site } from '../../../testing/site.js';
import { runThreads, Violation } from '../threads.fixture.js';
import { apps, enter, errors, passOn } from './grains.fixture.js';
import { TAKEOVER_MS } from './program.fixture.js';
import { NEVER, violationIn } from './rules.fixture.js';

const MOST_TABS = 5;
/** Far more than takeovers and reruns need. */
const LONGEST_WAIT_MS = 60_000;

class Bank {
  log = [];
  tabs = [];
  operations = [];
  watches = [];
  effects = [];
  diagnostics = [];
  /** What has gone wrong on purpose. */
  troubles = [];
  /** The entries of every account, after each step of the storage. */
  snapshots = [];
  site = new Site();
  /** Each says what happens to one of the next commits of a transaction. */
  spoilers = [];
  lateCommits = 0;
  #isErasing = false;

  constructor(program, seed) {
    this.program = program;
    this.seed = seed;
    this.accounts = program.accounts.map(({ type }, index) => ({ type, key: `${index}` }));
    this.snapshots.push({ at: -1, entries: this.accounts.map(() => []) });
    this.#watchRecords();
  }

  toString() {
    return this.log.join('\n');
  }

  note(text) {
    return this.log.push(`${this.log.length}\t${Date.now()} ms\t${text}`) - 1;
  }

  trouble(kind, text, more) {
    const trouble = { kind, at: this.note(text), calmAt: NEVER, ...more };
    this.troubles.push(trouble);
    return trouble;
  }

  // The storage.

  /** A writer may be lost before it hears of its commit, so this listens to the records themselves. */
  #watchRecords() {
    const { records } = this.site;
    let isDue = false;
    const look = () => {
      isDue = false;
      const entries = this.accounts.map(({ type, key }) => [
        ...(records.byKey.get(JSON.stringify([type, key]))?.state.entries ?? []),
      ]);
      if (JSON.stringify(entries) === JSON.stringify(this.snapshots.at(-1).entries) && !this.#isErasing)
        return;
      const at = this.note(`stored: ${entries.map((each) => `[${each}]`).join(' ')}`);
      this.snapshots.push({ at, entries, isClear: this.#isErasing });
      this.#isErasing = false;
    };
    this.look = look;
    // Each commit reads its checks first, so what has been set by then is a whole step.
    const get = records.byKey.get.bind(records.byKey);
    records.byKey.get = (key) => {
      if (isDue) look();
      return get(key);
    };
    for (const method of ['set', 'clear']) {
      const original = records[method].bind(records);
      records[method] = (...args) => {
        original(...args);
        this.#isErasing ||= method === 'clear';
        if (!isDue) queueMicrotask(look);
        isDue = true;
      };
    }
  }

  #wrap(storage, tab) {
    const commit = async (commit) => {
      const isTransaction = commit.changes.some(({ key }) => key[0] === OWN && key[1].startsWith('receipt '));
      const spoiler =
        isTransaction && commit.changes.length > 1 && commit.checks.length > 0 && this.spoilers.shift();
      if (!spoiler) return storage.commit(commit);
      this.trouble(spoiler.how, `a commit ${spoiler.how}`);
      if (spoiler.how === 'isLate') return this.#commitLate(commit, tab, spoiler.ms);
      await (spoiler.how === 'fails' ? storage.list(['', ''], 1) : storage.commit(commit));
      throw new Error('planned');
    };
    const own = ['read', 'list', 'clear'].map((method) => [method, storage[method].bind(storage)]);
    return { ...Object.fromEntries(own), commit };
  }

  /** As a provider's over a network: it lands even if its worker has been lost. */
  #commitLate({ checks, changes }, { post }, ms) {
    const { records } = this.site;
    const copies = structuredClone(changes);
    this.lateCommits++;
    return new Promise((resolve) =>
      setTimeout(() => {
        this.lateCommits--;
        const holds = checks.every(
          ({ key, revision }) => records.byKey.get(JSON.stringify(key))?.revision === revision,
        );
        this.note(`the late commit ${holds ? 'lands' : 'is refused'}`);
        for (const { key, record } of holds ? copies : []) records.set(key, record);
        this.look();
        post(() => resolve(holds));
      }, ms),
    );
  }

  // Time.

  /** A plain `setTimeout` in a grain, of which the runtime knows nothing. */
  sleep(tabId, ms) {
    const tab = this.tabs[tabId];
    return new Promise((resolve) =>
      setTimeout(() => tab.hasEnded || tab.simulation.scheduler.post(resolve), ms),
    );
  }

  async run(tasks = Infinity) {
    await runThreads(this.tabs, tasks);
    if (tasks !== Infinity || this.tabs.some(({ thaw }) => thaw)) return;
    for (const trouble of this.troubles)
      if (trouble.isOver && trouble.calmAt === NEVER) trouble.calmAt = this.note('all tabs have heard');
  }

  async pass(ms) {
    let isOver = false;
    setTimeout(() => {
      isOver = true;
    }, ms);
    for (vi.advanceTimersToNextTimer(); !isOver; vi.advanceTimersToNextTimer()) await this.run();
  }

  /** Lets time pass until `complaint` has nothing to say. */
  async until(complaint, longestMs = LONGEST_WAIT_MS) {
    for (const end = Date.now() + longestMs; ; vi.advanceTimersToNextTimer()) {
      await this.run();
      const text = complaint();
      if (!text) return;
      if (Date.now() > end || vi.getTimerCount() === 0) throw new Violation(text);
    }
  }

  // Tabs.

  get readyTabs() {
    return this.tabs.filter(({ stopAt, thaw }) => stopAt === NEVER && !thaw);
  }

  async open({ isolated, workers }) {
    const id = this.tabs.length;
    const tab = { id, name: `tab ${id}`, isolated, workers, stopAt: NEVER };
    const { filtered } = this.program;
    const options = {
      workers,
      errors,
      config: { tab: id },
      memoryBytes: 2 ** 20,
      takeoverMs: TAKEOVER_MS,
      callTimeoutMs: Infinity,
      filters: filtered ? { outgoing: [passOn] } : {},
      onDiagnostic: ({ kind, message, error }) =>
        kind === 'not-isolated' ||
        this.diagnostics.push({
          kind,
          message,
          error,
          at: this.note(`${tab.name} reports ${kind}: ${message}`),
        }),
    };
    const wrapStorage = (storage, worker) => this.#wrap(storage, worker);
    const conditions = { isolated, wrapStorage, site: this.site, stopping: new Map() };
    tab.simulation = await simulate(apps[Number(filtered)], this.seed + id * 2 ** 20, options, conditions);
    tab.runtime = tab.simulation.runtime;
    tab.account = (index) => tab.runtime.grain(this.accounts[index].type, `${index}`);
    this.tabs.push(tab);
    this.note(`${tab.name} opens, ${isolated ? `with ${workers} workers` : 'without isolation'}`);
  }

  end(tab) {
    tab.hasEnded = true;
    tab.rival?.proxy.shutdown();
    tab.rival = undefined;
  }

  thaw(tab) {
    if (!tab.thaw) return;
    this.note(`${tab.name} thaws`);
    tab.thaw();
    tab.thaw = undefined;
  }

  /** Records a call of a page, and what it was told. */
  ask(tab, kind, details, call) {
    const name = `${kind[0]}${this.operations.length}`;
    const operation = { name, kind, tab, ...details, settledAt: NEVER };
    operation.sentAt = this.note(`${tab.name} asks for ${name}: ${JSON.stringify(details)}`);
    this.operations.push(operation);
    const settle = (outcome, value) => {
      const told = outcome === 'ok' ? JSON.stringify(value) : (value.message ?? '');
      Object.assign(operation, { outcome, value, settledAt: this.note(`${name} is ${outcome}: ${told}`) });
    };
    return call(name).then(
      (value) => settle('ok', value),
      (error) => settle(error instanceof errors.Planned ? 'planned' : (error.code ?? `${error}`), error),
    );
  }

  async destroy() {
    for (const watch of this.watches) watch.end();
    for (const tab of this.tabs) {
      this.thaw(tab);
      this.end(tab);
      await tab.runtime.crash();
    }
    await setImmediate();
    vi.clearAllTimers();
  }
}

const indexIn = ({ accounts }, index) => index % accounts.length;

const callbackOf = (bank, name) => () =>
  void bank.effects.push({ kind: 'callback', name, at: bank.note(`${name} calls back`) });

const steps = {
  transfer(bank, tab, { do: _do, tab: _tab, tasks: _tasks, ...step }) {
    const accounts = [...new Set(step.accounts.map((index) => indexIn(bank, index)))];
    const plan = { ...step, accounts };
    // An error that the root throws and catches itself has left no method.
    if (plan.failure === 'caught' && accounts.length === 1) plan.failure = 'atLast';
    const controller = new AbortController();
    if (plan.limit === 'abort')
      setTimeout(() => tab.simulation.scheduler.post(() => controller.abort('aborted')), plan.ms);
    const options = { none: {}, timeout: { timeoutMs: plan.ms }, abort: { signal: controller.signal } }[
      plan.limit
    ];
    const root = plan.root === 'account' ? tab.account(accounts[0]) : tab.runtime.grain(plan.root, '');
    void bank.ask(tab, 'transfer', plan, (name) =>
      withOptions(root, options).transfer({ ...plan, name }, callbackOf(bank, name)),
    );
  },
  /** A tab is hit while a commit is on its way, and another uses the accounts before that lands. */
  async strand(bank, tab, { how, victim, ...step }) {
    bank.spoilers.unshift({ how: 'isLate', ms: 2 * TAKEOVER_MS });
    steps.transfer(bank, tab, { ...step, pause: 'none', failure: 'none' });
    await bank.run();
    await steps[how](bank, bank.readyTabs[victim % bank.readyTabs.length], { nth: victim });
    for (const account of bank.readyTabs[0] ? step.accounts : [])
      steps.read(bank, bank.readyTabs[0], { account });
  },
  audit: (bank, tab, { root, notifies }) =>
    void bank.ask(tab, 'audit', { root, notifies }, (name) =>
      tab.runtime.grain(root, '').audit({ name, notifies }, callbackOf(bank, name)),
    ),
  read(bank, tab, step) {
    const account = indexIn(bank, step.account);
    void bank.ask(tab, 'read', { account }, () =>
      tab.account(account)[step.interleaves ? 'peek' : 'entries'](),
    );
  },
  deposit(bank, tab, step) {
    const account = indexIn(bank, step.account);
    if (bank.accounts[account].type === 'Manual') return;
    void bank.ask(tab, 'deposit', { root: 'account', accounts: [account] }, (name) =>
      tab.account(account).deposit(name),
    );
  },
  ask(bank, tab, step) {
    // Always upwards, since ordinary requests do not give way to each other.
    const [from, account] = [indexIn(bank, step.account), indexIn(bank, step.other)].sort();
    if (from !== account) void bank.ask(tab, 'read', { from, account }, () => tab.account(from).ask(account));
  },
  watch(bank, tab, { isInTurn, atAccount }) {
    const watch = { tab, states: [], beganAt: bank.note(`${tab.name} watches`) };
    const store = atAccount
      ? live(tab.account(0)).others()
      : live(tab.runtime.grain('View', '')).all(isInTurn);
    watch.end = store.subscribe((state) => {
      const shown = state.status === 'failed' ? state.error.message : JSON.stringify(state.value);
      watch.states.push({ ...state, at: bank.note(`${tab.name} sees ${state.status}: ${shown}`) });
    });
    bank.watches.push(watch);
  },
  deactivate: (bank, tab, { account }) =>
    void bank.ask(tab, 'leave', {}, () => tab.account(indexIn(bank, account)).leave()),
  pass: (bank, _tab, { ms }) => bank.pass(ms),
  /** Another scheduler takes threads, which moves grains, or gives them back. */
  recall(bank, tab, { threads }) {
    const isGiving = tab.rival || !threads;
    bank.note(`${tab.name} ${isGiving ? 'gets threads back' : 'gives up threads'}`);
    tab.rival?.proxy.shutdown();
    tab.rival = isGiving ? undefined : arrive(tab.runtime.resourceManager, { minConcurrency: threads });
    tab.rival?.saturate(0);
  },
  lose(bank, { name, simulation }, { nth }) {
    const workerIds = simulation.workerIds();
    const workerId = workerIds[nth % workerIds.length];
    if (!workerId) return;
    bank.trouble('loss', `${name} loses worker ${workerId}`);
    simulation.closeWorker(workerId);
  },
  async crash(bank, tab) {
    tab.stopAt = bank.trouble('loss', `${tab.name} crashes`).at;
    bank.end(tab);
    await tab.runtime.crash();
    if (bank.tabs.length < MOST_TABS) await bank.open(tab);
  },
  stop(bank, tab, { graceMs }) {
    tab.stopAt = bank.trouble('loss', `${tab.name} stops, with ${graceMs} ms of grace`).at;
    void tab.runtime.stop({ graceMs }).then(() => bank.end(tab));
  },
  async freeze(bank, tab, { isWarned }) {
    bank.trouble('freeze', `${tab.name} freezes${isWarned ? ', warned' : ''}`);
    tab.thaw = await tab.simulation.freeze(isWarned);
  },
  spoilCommit: (bank, _tab, step) => void bank.spoilers.push(step),
  erase(bank, tab, { how, accounts }) {
    const trouble = bank.trouble(how, `${tab.name} begins to ${how}`);
    const { storage } = tab.runtime;
    const named = [...new Set(accounts.map((index) => bank.accounts[indexIn(bank, index)]))];
    const entryOf = (name, { type, key }) => {
      const tables = type === 'Booked' && { tables: { rows: [[0, { name }]] } };
      return { type, key, version: 1, state: { entries: [name] }, ...tables };
    };
    const erase = (name) =>
      how === 'clear' ? storage.clear() : storage.import(named.map((each) => entryOf(name, each)));
    void bank.ask(tab, how, {}, erase).then(() => Object.assign(trouble, { isOver: true }));
  },
};

async function play(bank, { tabs, accounts, steps: planned }) {
  for (const shape of tabs) await bank.open(shape);
  for (const [index, { home }] of accounts.entries())
    if (bank.tabs[home]) steps.read(bank, bank.tabs[home], { account: index });
  await bank.run();
  for (const step of planned) {
    const { readyTabs } = bank;
    const tab = readyTabs[step.tab % readyTabs.length];
    if (step.do === 'thaw' || !tab) for (const each of bank.tabs) bank.thaw(each);
    else await steps[step.do](bank, tab, step);
    if (step.tasks > 0) await bank.run(step.tasks);
  }
  const unsettled = () => {
    const late = bank.operations.find(({ tab, settledAt }) => settledAt === NEVER && !tab.thaw);
    return late && `4, settling: ${late.name} never settles`;
  };
  // First with the frozen tabs as they are, since they must not hold up the rest.
  await bank.until(unsettled);
  for (const tab of bank.tabs) bank.thaw(tab);
  await bank.until(unsettled);
  bank.spoilers = [];
  if (bank.readyTabs.length === 0) await bank.open(tabs[0]);

  const stale = () => {
    const stored = JSON.stringify(bank.snapshots.at(-1).entries);
    const isStale = ({ tab, states }) =>
      tab.stopAt === NEVER && JSON.stringify(states.at(-1).value) !== stored;
    return bank.watches.some(isStale) && '11, catching up: a live value stays stale';
  };
  await bank.until(() => stale() || (bank.lateCommits > 0 && 'a commit is late'));
  const hasReminders = () => [...bank.site.records.byKey.keys()].some((key) => key.includes('"reminders '));
  // A commit that lands after its tab has gone tells nobody, so its reminder ticks after the next start.
  const isUntold =
    bank.tabs.some(({ hasEnded }) => hasEnded) && bank.troubles.some(({ kind }) => kind === 'isLate');
  if (isUntold && hasReminders()) await bank.open(tabs[0]);
  await bank.until(() => hasReminders() && '4, reminders: one is stored, and does not tick');
  // Plain reads, since a transaction would find a stale account out, and mend it.
  for (const account of bank.accounts.keys()) steps.read(bank, bank.readyTabs.at(-1), { account });
  await bank.until(() => unsettled() || stale());
  for (const watch of bank.watches) watch.end();
  if (!bank.troubles.length) {
    const hasReceipts = () => [...bank.site.records.byKey.keys()].some((key) => key.includes('"receipt '));
    const isHasty = bank.operations.some(({ limit = 'none' }) => limit !== 'none');
    await bank.until(() => !isHasty && hasReceipts() && '9, freeing: a receipt stays');
  }
  for (const tab of bank.readyTabs) {
    if (tab.runtime.unsaved.current.value !== 0)
      throw new Violation(`4, settling: ${tab.name} counts unsaved calls`);
    tab.stopAt = bank.log.length;
    void tab.runtime.stop({ graceMs: 1000 }).then(() => bank.end(tab));
  }
  await bank.until(() => vi.getTimerCount() > 0 && '9, freeing: timers outlive their tabs');
  if (bank.site.namesInUse.length > 0)
    throw new Violation(`9, freeing: still in use: ${bank.site.namesInUse}`);
}

/** Gives the history, and the first guarantee that it breaks, if any. */
export async function runProgram(program, seed) {
  vi.setSystemTime(0);
  // Random ids decide which of two transactions of the same age is the older.
  const random = new Random(seed);
  crypto.getRandomValues = (array) =>
    array.fill(BigInt(random.below(2 ** 32)) * 1_000_003n + BigInt(random.below(1e6)));
  const history = new Bank(program, seed);
  const unhandled = [];
  const onUnhandled = (error) => unhandled.push(error);
  enter(history);
  process.on('unhandledRejection', onUnhandled);
  try {
    await play(history, program);
    return { history, violation: unhandled[0] ? `unhandled: ${unhandled[0].stack}` : violationIn(history) };
  } catch (error) {
    return { history, violation: error instanceof Violation ? error.message : `thrown: ${error.stack}` };
  } finally {
    const { length } = history.log;
    await history.destroy();
    history.log.length = length;
    delete crypto.getRandomValues;
    process.off('unhandledRejection', onUnhandled);
  }
}
