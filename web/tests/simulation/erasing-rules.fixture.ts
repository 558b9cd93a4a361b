// The checker's rules for the calls that a clear finds on their way.

import { replacements } from './storage-rules.fixture.js';

/** When the earliest call was sent that this one may have been made for. */
function rootSentAt(history, { sender, sentAt }) {
  const mayBeServed = ({ starts: [run], finishedAt }) =>
    run?.activation === sender && run.beganAt < sentAt && finishedAt > sentAt;
  const served = sender ? history.requests.filter(mayBeServed) : [];
  const hook = sender?.runs.find(
    ({ name, beganAt, endedAt }) => /^on(A|Dea)ctivate$/.test(name) && beganAt < sentAt && endedAt > sentAt,
  );
  return Math.min(hook?.beganAt ?? sentAt, ...served.map((request) => rootSentAt(history, request)));
}

/** A tab with no worker has no connection to be told of a deletion. Its next call finds out, and fails. */
export const missedDeletion = ({ storageUses }, { tab, settledAt }) =>
  storageUses.some(({ deafTabs, askedAt }) => askedAt < settledAt && deafTabs?.includes(tab));

/** Whether a clear may have come between the making of a call and its end. */
export const wasOvertaken = (history, request) =>
  request.grain?.options.persistent &&
  (missedDeletion(history, request) ||
    replacements(history, request, rootSentAt(history, request), request.settledAt).some(
      ({ kind }) => kind === 'clear',
    ));

/** A call that a page sent before its own clear does not start in the empty store. */
export function* erasedCalls({ requests, storageUses }) {
  for (const { kind, tab, askedAt, settledAt, outcome } of storageUses) {
    if (kind !== 'clear' || outcome !== 'ok') continue;
    for (const request of requests) {
      const { name, grain, sender, isFromRuntime, sentAt, starts } = request;
      if (request.tab !== tab || sender || isFromRuntime || sentAt > askedAt || !grain?.options.persistent)
        continue;
      if (starts.some(({ activation }) => activation.beganAt > settledAt && activation.reason === 'created'))
        yield `${name} was sent before a clear, and ran after it`;
    }
  }
}
