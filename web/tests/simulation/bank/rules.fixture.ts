// What must hold of a history of the bank. The order in which the storage changed is the serial order: each step of it
// must be one whole operation, which saw just what the steps before it had left, and came between its call and its
// answer. Whatever only read must have seen what was stored between two steps.

export const NEVER = Infinity;

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const hadTrouble = ({ troubles }, kinds, before = NEVER) =>
  troubles.some(({ kind, at }) => kinds.includes(kind) && at < before);

/** Finds each operation's step, and gives the first step that is no whole operation. */
function findSteps({ snapshots, operations }) {
  const byName = new Map(operations.map((operation) => [operation.name, operation]));
  for (const [index, { at, entries, isClear }] of snapshots.entries()) {
    if (index === 0 || isClear) continue;
    const before = snapshots[index - 1].entries;
    const changed = [...entries.keys()].filter((account) => !same(entries[account], before[account]));
    const last = byName.get(entries[changed[0]].at(-1));
    if (last?.kind === 'import') {
      snapshots[index].isImport = true;
      continue;
    }
    // Ordinary requests that end together share a write.
    const added = entries[changed[0]].slice(before[changed[0]].length).map((name) => byName.get(name));
    const step = added.every((each) => each?.kind === 'deposit') ? added : added.slice(0, 1);
    const names = step.map((each) => each?.name);
    const expected = before.map((each, account) =>
      step[0]?.accounts.includes(account) ? [...each, ...names] : each,
    );
    if (!same(entries, expected)) return `10, whole: what was stored at ${at} is not one operation more`;
    // Each of those is a step of its own, and a reader may come between them.
    snapshots[index].within = names.slice(1).map((_, count) => ({
      entries: before.with(changed[0], [...before[changed[0]], ...names.slice(0, count + 1)]),
    }));
    for (const operation of step) {
      if (operation.step) return `3, at most once: ${operation.name} is stored twice`;
      operation.step = { at, before };
    }
  }
  return undefined;
}

/** What the storage held at some moment from one place in the log to another. */
const storedBetween = ({ snapshots }, from, to) =>
  snapshots
    .filter(({ at }, index) => at <= to && (snapshots[index + 1]?.at ?? NEVER) >= from)
    .flatMap((each) => [...((each.at > from && each.within) || []), each]);

/**
 * A clear or an import commits first, and each worker hears of it a moment later. Until all have, a request that only
 * reads may still find an account as it was just before. A transaction may not, since its commit checks.
 */
function unheard(history, account, from, to) {
  return history.snapshots.flatMap(({ at, isClear, isImport }, index) => {
    const isUnheard = history.troubles.some(
      (each) => each.kind === (isClear ? 'clear' : 'import') && each.at < at && each.calmAt > from,
    );
    return (isClear || isImport) && at <= to && isUnheard
      ? [history.snapshots[index - 1].entries[account]]
      : [];
  });
}

/**
 * A deposit changes its grain before it is stored, and a reader that has seen it waits for that write. Other grains may
 * be stored meanwhile. So an account may be ahead of a snapshot by deposits that were under way then, and are stored by `to`.
 */
function isAhead({ snapshots, operations }, seen, account, snapshot, to) {
  const stored = snapshot.entries[account];
  const until = snapshots.find(({ at }) => at > snapshot.at)?.at;
  const isUnderWay = (name) => {
    const { kind, sentAt, step } = operations.find((each) => each.name === name) ?? {};
    return kind === 'deposit' && sentAt < until && step?.at <= to;
  };
  return (
    same(seen.slice(0, stored.length), stored) &&
    seen.slice(stored.length).every(isUnderWay) &&
    storedBetween({ snapshots }, snapshot.at, to).some(({ entries }) => same(entries[account], seen))
  );
}

function existedTogether(history, seen, from, to) {
  return storedBetween(history, from, to).some((snapshot) =>
    seen.every(
      (each, account) =>
        same(each, snapshot.entries[account]) ||
        isAhead(history, each, account, snapshot, to) ||
        unheard(history, account, from, to).some((old) => same(each, old)),
    ),
  );
}

/** Whether an operation could fail so, given what had gone wrong by then. */
function isExplained(history, { kind, outcome, failure = 'none', limit, settledAt, tab, from }) {
  const had = (...kinds) => hadTrouble(history, kinds, settledAt);
  const isTransaction = kind === 'transfer' || kind === 'audit';
  return {
    ok: failure === 'none',
    planned: failure !== 'none',
    TIMEOUT: limit === 'timeout',
    aborted: limit === 'abort',
    STOPPED: tab.stopAt < settledAt || (from !== undefined && had('loss')),
    STORAGE_FAILED: kind === 'transfer' && had('fails', 'failsAfter'),
    STATE_CLEARED: had('clear'),
    STATE_CONFLICT: had('import'),
    WORKER_LOST: !isTransaction && had('loss', 'freeze'),
  }[outcome];
}

function wrongAnswer(history, operation) {
  const { name, kind, outcome, value, step, sentAt, settledAt, account } = operation;
  if (!isExplained(history, operation)) return `4, errors: nothing explains that ${name} is ${outcome}`;
  if (step && step.at < sentAt) return `10, serial: ${name} was stored before it was asked for`;
  if (kind === 'transfer') {
    // A page that has stopped is told nothing, and a clear takes the receipt with everything else.
    const isErased =
      outcome === 'STATE_CLEARED' &&
      step &&
      history.snapshots.some((each) => each.isClear && each.at > step.at);
    if (outcome !== 'ok' && outcome !== 'STOPPED' && step && !isErased)
      return `10, true outcome: ${name} is ${outcome}, and was stored`;
    if (step && operation.failure !== 'none') return `10, whole: ${name} threw, and was stored`;
  }
  if (outcome !== 'ok') return undefined;
  if ((kind === 'transfer' || kind === 'deposit') && !(step?.at < settledAt))
    return `5, stored: ${name} is ok, and was not stored by then`;
  if (kind === 'transfer' && value.some(([index, seen]) => !same(seen, step.before[index])))
    return `10, serial: ${name} saw something else than what it was stored over`;
  if (
    kind === 'audit' &&
    !storedBetween(history, sentAt, settledAt).some(({ entries }) => same(entries, value))
  )
    return `10, alone: ${name} saw what was never stored while it ran`;
  if (kind !== 'read') return undefined;
  const possible = storedBetween(history, sentAt, settledAt).map(({ entries }) => entries[account]);
  const isPossible = [...possible, ...unheard(history, account, sentAt, settledAt)].some((each) =>
    same(each, value),
  );
  return isPossible ? undefined : `10, alone: ${name} saw what was not stored while it ran`;
}

function wrongOrder({ operations, accounts }) {
  const stored = operations.filter(({ step, root }) => step && root !== 'Teller');
  const grainOf = ({ root, accounts }) => (root === 'account' ? accounts[0] : root);
  for (const [index, one] of stored.entries())
    for (const other of stored.slice(index + 1)) {
      if (one.tab !== other.tab || grainOf(one) !== grainOf(other) || one.step.at <= other.step.at) continue;
      // An ordinary request whose caller was told that it is lost may still be stored.
      if (one.outcome === 'ok' && (one.kind === 'transfer' || accounts[grainOf(one)].type !== 'Reentrant'))
        return `2, order: ${other.name} is stored before ${one.name}`;
    }
  return undefined;
}

function wrongEffect(history) {
  const { effects, operations } = history;
  const isCalm = !hadTrouble(history, ['loss', 'freeze', 'clear', 'import', 'isLate']);
  for (const { name, step, notifies, reminds, accounts, outcome, limit } of operations) {
    for (const kind of notifies ? ['oneWay', 'callback'] : []) {
      const own = effects.filter((effect) => effect.name === name && effect.kind === kind);
      if (own.length > 1) return `3, at most once: the ${kind} of ${name} came twice`;
      // An audit has no accounts, and stores nothing.
      if (own[0] && accounts && !(step?.at < own[0].at))
        return `10, alone: the ${kind} of ${name} came before any commit`;
      if (!own[0] && outcome === 'ok' && limit === 'none' && isCalm)
        return `4, effects: the ${kind} of ${name} is lost`;
    }
    const isReminded = effects.some(({ account, at }) => account === accounts?.at(-1) && at > step?.at);
    if (reminds && step && !isReminded && !hadTrouble(history, ['clear', 'import']))
      return `10, whole: the reminder of ${name} is lost`;
  }
  const isSet = ({ account, at }) =>
    operations.some((each) => each.reminds && each.accounts.at(-1) === account && each.step?.at < at);
  const stray = effects.find((effect) => effect.kind === 'reminder' && !isSet(effect));
  return stray && `10, whole: the reminder at ${stray.at} was never committed`;
}

function wrongLiveValue(history) {
  for (const { states, beganAt } of history.watches) {
    // A store that another watch shares may have its value from before this one began.
    const from = Math.min(beganAt, ...history.watches.map((each) => each.beganAt));
    const wrong = states.find(
      ({ status, value, at }) => status === 'ready' && !existedTogether(history, value, from, at),
    );
    if (wrong) return `11, together: the live value at ${wrong.at} shows what never existed`;
    const failed = states.find(({ status }) => status === 'failed');
    if (failed && !hadTrouble(history, ['loss', 'freeze', 'clear', 'import'], failed.at))
      return `11, errors: nothing explains that the live value at ${failed.at} has failed`;
  }
  return undefined;
}

function wrongReport(history) {
  const isExpected = ({ kind, message, error, at }) => {
    const had = (...kinds) => hadTrouble(history, kinds, at);
    // A grain that moves lets go of its lock, and another tab may then load it.
    if (message.includes('on its way to another worker')) return history.tabs.length > 1;
    // A commit that takes seconds keeps its request from ending, and the report says just that.
    if (kind === 'stuck-request' && had('isLate')) return true;
    if (kind === 'worker-lost' || kind === 'stuck-request') return had('loss', 'freeze', 'import', 'clear');
    const codes = {
      WORKER_LOST: ['loss', 'freeze'],
      STOPPED: ['loss'],
      STATE_CLEARED: ['clear'],
      STATE_CONFLICT: ['import'],
    };
    return kind === 'suspected-deadlock'
      ? had('loss', 'freeze', 'isLate')
      : had(...(codes[error?.code] ?? []));
  };
  const wrong = history.diagnostics.find((diagnostic) => !isExpected(diagnostic));
  return wrong && `4, reports: nothing explains "${wrong.message}"`;
}

export const violationIn = (history) =>
  findSteps(history) ??
  history.operations.map((operation) => wrongAnswer(history, operation)).find(Boolean) ??
  wrongOrder(history) ??
  wrongEffect(history) ??
  wrongLiveValue(history) ??
  wrongReport(history);
