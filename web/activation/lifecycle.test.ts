import { expect, test } from 'vitest';
import { CREATED, departure, intakeOf, mayMoveForBalance, needsHold, transition } from './lifecycle.js';

const REASONS = ['idle', 'moved', 'requested', 'stopped'];
const EVENTS = [
  ...REASONS,
  'started',
  'activated',
  'failed',
  'used',
  'drained',
  'dropped',
  'deactivated',
  'stayed',
  'ended',
];

const nameOf = ({ phase, reason }) => (reason ? `${phase} ${reason}` : phase);
const asked = (phase, reasons) => Object.fromEntries(reasons.map((reason) => [reason, `${phase} ${reason}`]));

/** Every state, and the events that change it. Any other leaves it as it is, but 'ended' disposes of all. */
const table = {
  created: { started: 'activating', ...asked('created', REASONS) },
  activating: { activated: 'active', failed: 'failed', ...asked('activating', REASONS) },
  active: asked('draining', REASONS),
  'migrating moved': { stayed: 'activating' },
  failed: {},
  disposed: {},
};
for (const [index, reason] of REASONS.entries()) {
  const stronger = REASONS.slice(index + 1);
  table[`created ${reason}`] = { started: `activating ${reason}`, ...asked('created', stronger) };
  table[`activating ${reason}`] = {
    activated: `draining ${reason}`,
    failed: 'failed',
    ...asked('activating', stronger),
  };
  table[`draining ${reason}`] = { drained: `deactivating ${reason}`, ...asked('draining', stronger) };
  table[`deactivating ${reason}`] = { deactivated: reason === 'moved' ? 'migrating moved' : 'disposed' };
}
table['draining idle'].used = 'active';
table['draining moved'].dropped = 'deactivating idle';

const reachable = new Set([CREATED]);
for (const state of reachable) for (const event of EVENTS) reachable.add(transition(state, event));
const states = [...reachable];

test('the table has every state that can be reached, and each exists once', () => {
  expect(states.map(nameOf).sort()).toEqual(Object.keys(table).sort());
});

test.for(states.map((state) => [nameOf(state), state]))('%s meets every event', ([name, state]) => {
  const expected = EVENTS.map((event) => [
    event,
    event === 'ended' ? 'disposed' : (table[name][event] ?? name),
  ]);
  expect(EVENTS.map((event) => [event, nameOf(transition(state, event))])).toEqual(expected);
});

const FACTS = [
  'writers',
  'readers',
  'free',
  'servesCall',
  'isBusy',
  'isPinned',
  'holdsObservers',
  'isWatched',
  'hasCalls',
  'hasServed',
  'keepsState',
];
const loads = Array.from({ length: 2 ** FACTS.length }, (_, bits) =>
  Object.fromEntries(
    FACTS.map((fact, index) => [fact, index < 3 ? (bits >> index) & 1 : Boolean((bits >> index) & 1)]),
  ),
);
const RUNNING = ['writers', 'readers', 'free'];
const none = (load, facts) => facts.every((fact) => !load[fact]);

/** What keeps an activation from leaving for each reason. */
const obstacles = {
  idle: () => [...RUNNING, 'isBusy', 'isPinned', 'holdsObservers', 'isWatched', 'hasCalls'],
  moved: () => [...RUNNING, 'isBusy', 'isPinned'],
  requested: ({ hasServed }) => (hasServed ? RUNNING : [...RUNNING, 'hasCalls']),
  stopped: () => ['writers', 'readers', 'hasCalls'],
};

test.for(states.map((state) => [nameOf(state), state]))('%s meets every load', ([name, state]) => {
  const { phase, reason } = state;
  for (const load of loads) {
    const leaves = phase === 'draining' && none(load, obstacles[reason](load));
    const isWaitedFor = name === 'draining requested' || (name === 'draining moved' && !load.isPinned);
    const holds = isWaitedFor && !load.writers && !none(load, RUNNING);
    const isOpen = name === 'active' || (phase === 'draining' && !(leaves && reason === 'requested'));
    const intake = isOpen ? 'all' : 'none';
    const actual = [
      departure(state, load),
      needsHold(state, load),
      intakeOf(state, load, false),
      intakeOf(state, load, true),
      mayMoveForBalance(state, load),
    ];
    const expected = [
      leaves ? (reason === 'moved' && !load.keepsState ? 'dropped' : 'drained') : undefined,
      holds,
      intake,
      holds ? (load.servesCall ? 'interleaving ticks and pulls' : 'none') : intake,
      name === 'active' && none(load, [...RUNNING, 'isBusy', 'isPinned', 'holdsObservers']),
    ];
    if (`${actual}` !== `${expected}`) expect(actual, JSON.stringify(load)).toEqual(expected);
  }
});
