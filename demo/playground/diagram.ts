import type { TraceEvent } from 'grainmill';
import { element } from '../ui/dom.js';
import { duration } from '../ui/format.js';
import type { Lesson } from './lessons.js';

/** What has been seen of one run of a lesson. */
export interface Run {
  lesson: Lesson;
  startedAt: number;
  endedAt?: number;
  turns: Extract<TraceEvent, { kind: 'turn' }>[];
  /** The page's calls by method, undefined until they settle. */
  outcomes: Map<string, { text: string; failed: boolean } | undefined>;
}

export function drawDiagram(host: HTMLElement, { lesson, startedAt, endedAt, turns, outcomes }: Run): void {
  const now = endedAt ?? performance.now();
  const totalMs = Math.max(lesson.expectedMs, now - startedAt);
  const bar = (kind: string, from: number, to: number) => {
    const made = element('i', kind);
    made.style.left = `${(Math.max(0, from - startedAt) / totalMs) * 100}%`;
    made.style.width = `${(Math.max(0, to - from) / totalMs) * 100}%`;
    return made;
  };

  let callerStartedAt: number | undefined;
  const rows = lesson.methods.map((method) => {
    const own = turns.filter((turn) => turn.method === method);
    const [first, last] = [own[0], own.at(-1)];
    const outcome = outcomes.get(method);
    const sentAt = outcomes.has(method) ? startedAt : callerStartedAt;
    callerStartedAt = first?.at;

    const track = element('div', 'track');
    if (sentAt !== undefined) track.append(bar('queued', sentAt, first?.at ?? now));
    if (first && last) track.append(bar('awaiting', first.at, outcome || endedAt ? last.at : now));
    for (const { at, durationMs, grain, workerId } of own) {
      const title = `${grain}.${method}: ${duration(durationMs)} on worker ${workerId}`;
      track.append(Object.assign(bar('turn', at, at + durationMs), { title }));
    }
    const result = outcome?.text ?? (endedAt && !first ? 'never ran' : '');
    const output = element('code', outcome?.failed ? 'result bad' : 'result', result);
    return element('li', '', element('code', '', `${method}()`), track, output);
  });
  const axis = element('div', 'axis', element('span', '', '0'), element('span', '', duration(totalMs)));
  host.replaceChildren(...rows, element('li', '', element('span', ''), axis));
}
