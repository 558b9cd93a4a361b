import { type TraceEvent, toChromeTrace } from 'grainmill';
import type { Mill } from '../mill/mill.js';
import { clamp, whenStale } from '../ui/canvas.js';
import { byId, element, isShown, onNextFrame } from '../ui/dom.js';
import { duration, whole } from '../ui/format.js';
import { onNavigation } from '../ui/input.js';
import { endOf, GUTTER, type Mark, Plot } from './plot.js';

const KEPT_EVENTS = 10_000;
const SHORTEST_SPAN_MS = 2;
const LONGEST_SPAN_MS = 16_000;
/** The share of the picture that one key press moves it by. */
const KEY_PAN = 1 / 4;
/** In pixels. A finger that scrolls the page strays less than this before the browser takes it over. */
const LEAST_DRAG = 12;

const isMark = (event: TraceEvent): event is Mark => event.kind === 'turn' || event.kind === 'migration';

function describe(mark: Mark): (Node | string)[] {
  if (mark.kind === 'migration') {
    return [
      element('b', '', mark.grain),
      ` moved from worker ${mark.fromWorkerId} to worker ${mark.toWorkerId}`,
    ];
  }
  const where = `on worker ${mark.workerId} of ${mark.scheduler}, at ${(mark.at / 1000).toFixed(3)} s`;
  return [element('b', '', `${mark.grain}.${mark.method}`), ` ran for ${duration(mark.durationMs)} ${where}`];
}

function download(events: TraceEvent[]): void {
  const href = URL.createObjectURL(new Blob([toChromeTrace(events)], { type: 'application/json' }));
  Object.assign(element('a', ''), { href, download: 'grainmill-trace.json' }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

/** Looking into the past pauses the demo, or what is looked at would soon be discarded. */
export function mountTimeline(mill: Mill, pause: () => void): void {
  const canvas = byId<HTMLCanvasElement>('turns');
  const details = byId('turn-details');
  const invitation = details.textContent;
  const downloadButton = byId<HTMLButtonElement>('download');
  const plot = new Plot(canvas);
  const workers = new Set<number>();
  let events: TraceEvent[] = [];
  let latest = 0;
  let until = 0;
  let isFollowing = true;
  let spanMs = 2000;
  let chosen: Mark | undefined;
  /** Chosen by a click or a key, so the pointer may cross other marks on its way to a button. */
  let isKept = false;

  const redraw = onNextFrame(() => {
    if (!isShown(canvas)) return;
    if (mill.isRunning) [isFollowing, isKept] = [true, false];
    if (isFollowing) until = latest;
    downloadButton.disabled = events.length === 0;
    const rows = [...workers].sort((a, b) => a - b);
    plot.draw(events.filter(isMark), rows, until - spanMs, spanMs, chosen);
    const dropped = events.reduce((sum, event) => sum + (event.kind === 'dropped' ? event.count : 0), 0);
    byId('span').textContent = duration(spanMs);
    byId('event-count').textContent = `${whole(events.length)} events kept, ${whole(dropped)} dropped`;
  });
  whenStale(canvas, redraw);

  mill.stopped.on(() => {
    events = [];
    chosen = undefined;
    isKept = false;
    isFollowing = true;
    workers.clear();
    details.textContent = invitation;
    redraw();
  });
  mill.traced.on((batch) => {
    for (const event of batch) {
      events.push(event);
      if (event.kind === 'turn') workers.add(event.workerId);
      if (event.kind === 'migration') workers.add(event.fromWorkerId).add(event.toWorkerId);
      if (isMark(event)) latest = Math.max(latest, endOf(event));
    }
    events.splice(0, events.length - KEPT_EVENTS);
    redraw();
  });

  function choose(mark: Mark | undefined): void {
    if (!mark || mark === chosen) return;
    chosen = mark;
    details.replaceChildren(...describe(mark));
    redraw();
  }

  function panTo(at: number): void {
    isFollowing = false;
    until = clamp(at, Math.min(latest, (events[0]?.at ?? latest) + spanMs / 2), latest + spanMs / 2);
    redraw();
  }

  const isInView = (mark: Mark) => mark.at <= until && endOf(mark) >= until - spanMs;

  function placeOfChosen(): number {
    return chosen && isInView(chosen) ? Math.max(0, 1 - (until - chosen.at) / spanMs) : 0.5;
  }

  /** `anchor` is the place that stays put: 0 at the left edge, 1 at the right. */
  function zoom(factor: number, anchor = placeOfChosen()): void {
    const before = spanMs;
    spanMs = clamp(spanMs / factor, SHORTEST_SPAN_MS, LONGEST_SPAN_MS);
    panTo(until - (1 - anchor) * (before - spanMs));
  }

  function stepThrough(direction: number): void {
    isKept = true;
    const marks = events.filter(isMark).sort((a, b) => a.at - b.at);
    const index = chosen && isInView(chosen) ? marks.indexOf(chosen) : -1;
    choose(index < 0 ? marks.findLast(({ at }) => at <= until) : marks[index + direction]);
    if (chosen && !isInView(chosen)) panTo(chosen.at + spanMs / 2);
  }

  const plotWidth = () => canvas.clientWidth - GUTTER;
  let drag: { x: number; hasBegun: boolean } | undefined;
  canvas.addEventListener('pointerdown', (event) => {
    drag = { x: event.clientX, hasBegun: false };
  });
  canvas.addEventListener('pointermove', (event) => {
    if (!event.buttons) drag = undefined;
    if (!drag) return isKept ? undefined : choose(plot.markAt(event.offsetX, event.offsetY));
    const across = event.clientX - drag.x;
    if (!drag.hasBegun && Math.abs(across) < LEAST_DRAG) return;
    drag = { x: event.clientX, hasBegun: true };
    pause();
    panTo(until - (across / plotWidth()) * spanMs);
  });
  canvas.addEventListener('click', (event) => {
    pause();
    if (drag?.hasBegun) return;
    const mark = plot.markAt(event.offsetX, event.offsetY);
    isKept = mark !== undefined;
    choose(mark);
  });
  onNavigation(canvas, {
    zoom: (factor, wheel) => zoom(factor, wheel && (wheel.offsetX - GUTTER) / plotWidth()),
    move({ x, y }) {
      pause();
      if (x) panTo(until + x * KEY_PAN * spanMs);
      else stepThrough(y);
    },
  });
  byId('span-in').addEventListener('click', () => zoom(2));
  byId('span-out').addEventListener('click', () => zoom(1 / 2));
  downloadButton.addEventListener('click', () => download(events));
}
