// What a page does, or what befalls it. Each row is given the world, the tab, and its fields from the program.

import { live } from 'grainmill';
import { NEVER } from './history.fixture.js';
import { TAKEOVER_MS, values } from './program.fixture.js';
import { outcomeOf } from './script.fixture.js';
import { importedRows } from './tables.fixture.js';

const MOST_TABS = 5;

export const plainCall = { kind: 'call', access: 'ordinary', size: 'small', script: [] };
export const pick = (items, nth) => items[nth % items.length];
const repeat = (count, make) => Array.from({ length: count }, make);

/** Records a call of `runtime.storage`, and its outcome. */
function callStorage({ history }, tab, fields, perform) {
  const use = { ...fields, tab, askedAt: history.log.length - 1, settledAt: NEVER, calmAt: NEVER };
  const settle = (outcome) =>
    Object.assign(use, { outcome, settledAt: history.note(`the ${use.kind} settles: ${outcome}`) });
  history.storageUses.push(use);
  perform(tab.runtime.storage, use).then(
    () => settle('ok'),
    (error) => settle(outcomeOf(error)),
  );
}

export const steps = {
  send: (world, tab, { request }) => void world.send(tab, request),
  burst: (world, tab, { grain, size, count }) =>
    void repeat(count, () => world.send(tab, { ...plainCall, grain, size })),
  async abortedBurst(world, tab, { grain, count, tasksBefore }) {
    const plan = { ...plainCall, grain, limit: 'signal', controller: new AbortController() };
    const requests = repeat(count, () => world.send(tab, plan));
    // If the others have had the time to end, one of these is aborted while it runs, perhaps in another tab.
    for (const each of world.readyTabs.reverse())
      requests.push(world.send(each, { ...plan, script: [{ do: 'delay', ms: 1 }] }));
    if (tasksBefore > 0) await world.run(tasksBefore);
    for (const request of requests) request.giveUp();
  },
  /** It keeps moving for longer than `callTimeoutMs`. */
  queue: (world, tab, { grain }) =>
    void repeat(12, () => world.send(tab, { ...plainCall, grain, script: [{ do: 'delay', ms: 50 }] })),
  /** Grains that wait behind each other are what makes one move for balance. */
  crowd(world, tab, { rounds }) {
    const script = [{ do: 'change' }];
    tab.recall();
    repeat(rounds * world.history.grains.length, (_, grain) =>
      world.send(tab, { ...plainCall, grain, script }),
    );
  },
  /** One grain keeps calling another. On one worker the calls skip the run queue; on two, a movable grain is drawn over. */
  converse(world, tab, { grain, other }) {
    const request = { ...plainCall, grain: other, script: [{ do: 'change' }] };
    world.send(tab, {
      ...plainCall,
      grain,
      script: repeat(24, () => ({ do: 'send', request, awaited: true })),
    });
  },
  /** A grain calls another several times, in a way that skips the region if they share a worker. */
  chat(world, tab, { grain, request, awaited }) {
    const kind = request.kind === 'oneWay' ? 'oneWay' : 'call';
    const limit = request.limit === 'timeout' ? 'timeout' : 'none';
    const greeting = { do: 'send', request: { ...plainCall, grain: request.grain }, awaited: true };
    const plan = { ...request, kind, limit, size: 'small', hasContext: false };
    const talk = [true, ...awaited].map((each) => ({ do: 'send', request: plan, awaited: each }));
    world.send(tab, { ...plainCall, grain, script: [greeting, greeting, ...talk] });
  },
  giveUp({ history }, _tab, { nth }) {
    const open = history.requests.filter(
      ({ giveUp, settledAt, tab }) => giveUp && settledAt === NEVER && !tab.isFrozen,
    );
    pick(open, nth)?.giveUp();
  },
  pass: (world, _tab, { ms }) => world.pass(ms),
  recall: (_world, tab, { threads }) => tab.recall(threads),
  loseWorker({ history }, _tab, { nth }) {
    const activation = pick(history.activations, nth);
    if (activation?.tab.isFrozen === false) activation.tab.loseWorker(activation.workerId);
  },
  failStorage: ({ storage }, _tab, { operation }) => void storage.failures[operation]++,
  writeElsewhere({ storage, history }, _tab, step) {
    const grain = history.grain(step.grain);
    if (grain.options.persistent) void storage.writeElsewhere(grain);
  },
  clearStorage: (world, tab) =>
    callStorage(world, tab, { kind: 'clear', grains: world.history.grains }, (storage) => storage.clear()),
  /** From outside. It counts as a clear by no tab. A frozen one would hold it up. */
  async deleteDatabase(world) {
    const { history, storage, site, frozenTabs } = world;
    if (frozenTabs.length > 0) return;
    const use = {
      kind: 'clear',
      grains: history.grains,
      tab: {},
      askedAt: history.log.length - 1,
      calmAt: NEVER,
    };
    history.storageUses.push(Object.assign(use, { settledAt: NEVER, isDeletion: true }));
    await storage.deletion.run(site.records, () => world.run());
    use.deafTabs = history.tabs.filter(({ simulation }) => simulation.workerIds().length === 0);
    Object.assign(use, { outcome: 'ok', settledAt: history.note('the database is deleted') });
  },
  /** Gives one or two grains a state that holds only a new mark, and perhaps a reminder. */
  importStorage(world, tab, { grain, count, hasReminder }) {
    const { history } = world;
    const named = new Set(repeat(count, (_, index) => history.grain(grain + index)));
    const grains = [...named].filter(({ options }) => options.persistent);
    callStorage(world, tab, { kind: 'import', grains }, (storage, use) => {
      use.mark = history.newMark({ import: use });
      const state = { marks: [use.mark], size: 'instance', padding: values.instance };
      const reminders = hasReminder ? [{ method: 'remind', dueAt: Date.now() + 10 }] : [];
      for (const each of hasReminder ? grains : [])
        history.reminders.push({ grain: each, ms: 10, askedAt: use.askedAt, import: use });
      const contents = {
        version: 1,
        state,
        reminders,
        ...(history.hasTables && importedRows(state, use.mark)),
      };
      return storage.import(grains.map(({ type, key }) => ({ type, key, ...contents })));
    });
  },
  exportStorage: (world, tab) =>
    callStorage(world, tab, { kind: 'export', grains: [], found: [] }, async (storage, { found }) => {
      for await (const { isInitial, ...grain } of storage.export())
        if (!('state' in grain))
          found.at(-1).tables.rows = [...(found.at(-1).tables.rows ?? []), ...grain.tables.rows];
        else if (!isInitial) found.push({ ...grain, marks: grain.state?.marks });
        else if (grain.reminders) found.push({ ...grain, version: 0 });
    }),
  /** Each run of its method takes `ms`. With `isChanged`, a call that interleaves changes the grain meanwhile. */
  async watch(world, tab, { grain: index, ms = 0, isChanged }) {
    const { history } = world;
    const grain = history.grain(index);
    if (grain.options.stateless) return;
    const watch = { grain, tab, states: [], isEnded: false };
    const unsubscribe = live(tab.route.grain(grain))
      .peek(ms)
      .subscribe((state) => {
        const at = history.note(`${tab.name} sees ${grain.name} as ${state.status}: [${state.value}]`);
        watch.states.push({ ...state, at, isLate: watch.isEnded });
      });
    watch.end = () => {
      watch.isEnded = true;
      unsubscribe();
    };
    history.watches.push(watch);
    if (!isChanged) return;
    await world.run();
    world.send(tab, { ...plainCall, grain: index, access: 'alwaysInterleave', script: [{ do: 'change' }] });
  },
  unwatch({ history }, _tab, { nth }) {
    const watch = pick(history.watches, nth);
    if (watch?.tab.isFrozen === false) watch.end();
  },
  hook: ({ history }, _tab, step) => void history.grain(step.grain).hooks[step.hook].push(step),
  stop: (_world, tab, { graceMs }) => tab.stop(graceMs),
  open: (world, _tab, step) => world.history.tabs.length < MOST_TABS && world.open(step),
  crash: (_world, tab) => tab.crash(),
  freeze: (_world, tab, { isWarned }) => tab.endedAt === NEVER && tab.freeze(isWarned),
  thaw: ({ frozenTabs }, _tab, { nth }) => pick(frozenTabs, nth)?.thaw(),
  /** The others run, and no time passes. */
  async lag(world, tab, { tasksBefore }) {
    await steps.freeze(world, tab, { isWarned: false });
    await world.run(tasksBefore);
    tab.thaw();
  },
  outwait: (world, _tab, { ms }) => world.pass(TAKEOVER_MS + ms),
  /** A tab freezes with a request under way, another calls that grain, and the first thaws and calls it at once. */
  async takeOver(world, tab, { request, isAsleep, tasksBefore, ms }) {
    const call = { ...plainCall, grain: request.grain, script: [{ do: 'change' }] };
    world.send(tab, call);
    await world.run();
    world.send(tab, isAsleep ? { ...call, script: [{ do: 'sleep', ms: 10 }] } : request);
    await world.run(tasksBefore);
    await steps.freeze(world, tab, { isWarned: false });
    for (const other of world.readyTabs) world.send(other, call);
    await steps.outwait(world, tab, { ms });
    tab.thaw();
    world.send(tab, call);
  },
};
