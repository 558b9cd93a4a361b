import type { TraceEvent } from './types.js';

/** The page's own events go on a track that no worker has. */
const MANAGER_TRACK = 0;

function entryOf(event: TraceEvent) {
  const common = { pid: 1, ts: event.at * 1000 };
  if (event.kind === 'turn') {
    const { grain, method, scheduler, durationMs, workerId } = event;
    const name = `${grain}.${method}`;
    return {
      ...common,
      ph: 'X',
      tid: workerId,
      dur: durationMs * 1000,
      cat: scheduler,
      name,
      args: { grain, method },
    };
  }
  if (event.kind === 'transaction' || event.kind === 'transaction-wait') {
    const { kind, at: _at, durationMs: _ms, workerId, ...args } = event;
    // They overlap other grains' turns, so they are spans of their own and not slices of the worker's track.
    const span = { pid: 1, tid: workerId, cat: kind, id: `${args.transaction} ${args.run} ${args.grain}` };
    const name = `${kind} ${args.grain}.${args.method}`;
    return [
      { ...span, name, ph: 'b', ts: common.ts, args },
      { ...span, name, ph: 'e', ts: common.ts + event.durationMs * 1000 },
    ];
  }
  const { kind, at: _at, ...args } = event;
  const tid = event.kind === 'migration' ? event.toWorkerId : MANAGER_TRACK;
  return { ...common, ph: 'i', s: 't', tid, cat: 'grainmill', name: kind, args };
}

/** Trace Event Format JSON, for Perfetto and Chrome's Performance panel. */
export function toChromeTrace(events: readonly TraceEvent[]): string {
  const entries = events.flatMap<{ tid: number }>(entryOf);
  const tracks = [...new Set(entries.map(({ tid }) => tid))].map((tid) => ({
    ph: 'M',
    pid: 1,
    tid,
    name: 'thread_name',
    args: { name: tid === MANAGER_TRACK ? 'resource manager' : `worker ${tid}` },
  }));
  return JSON.stringify({ traceEvents: [...tracks, ...entries], displayTimeUnit: 'ms' });
}
