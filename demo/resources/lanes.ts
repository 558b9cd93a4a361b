import type { Snapshot } from 'grainmill';
import { type Mill, SAMPLE_MS } from '../mill/mill.js';
import { colourOf } from '../mill/settings.js';
import { clamp, contextOf, prepare, token, whenStale } from '../ui/canvas.js';
import { element, isShown, onNextFrame } from '../ui/dom.js';

const SAMPLES = 12_000 / SAMPLE_MS;

/** A scheduler's virtual processor on a hardware thread, in one sample. */
interface Holder {
  scheduler: string;
  borrowed: boolean;
  active: boolean;
}

/** The holders of one hardware thread, oldest sample first. */
type Lane = Holder[][];

const STRIPE = 7;
const stripeTile = Object.assign(element('canvas', ''), { width: STRIPE, height: STRIPE });

function stripesOn(target: CanvasRenderingContext2D): CanvasPattern {
  const context = contextOf(stripeTile);
  context.fillStyle = token('surface');
  for (let y = 0; y < STRIPE; y++) {
    for (const x of [-y, STRIPE - y]) context.fillRect(x, y, 2, 1);
  }
  return target.createPattern(stripeTile, 'repeat') as CanvasPattern;
}

function drawLane(canvas: HTMLCanvasElement, lane: Lane): void {
  const { context, width, height } = prepare(canvas);
  const edge = (index: number) => Math.round(((SAMPLES - lane.length + index) * width) / SAMPLES);
  const stripes = stripesOn(context);
  for (const [index, holders] of lane.entries()) {
    const [left, across] = [edge(index), edge(index + 1) - edge(index)];
    const owners = holders.filter(({ borrowed }) => !borrowed);
    const active = holders.filter((holder) => holder.active);
    for (const group of [owners, active]) {
      context.globalAlpha = group === owners ? 0.2 : 0.9;
      const share = height / group.length;
      for (const [row, { scheduler, borrowed }] of group.entries()) {
        context.fillStyle = token(colourOf(scheduler));
        context.fillRect(left, row * share, across, share);
        if (!borrowed) continue;
        context.fillStyle = stripes;
        context.fillRect(left, row * share, across, share);
      }
    }
  }
}

function describe(holders: Holder[]): HTMLElement[] {
  if (holders.length === 0) return [element('span', 'chip', 'free')];
  return holders
    .toSorted((a, b) => Number(a.borrowed) - Number(b.borrowed))
    .map(({ scheduler, borrowed, active }) => {
      const chip = element('span', `chip ${scheduler}`, `${scheduler} ${borrowed ? 'borrows' : 'owns'}`);
      chip.classList.toggle('active', active);
      chip.append(element('span', 'unseen', active ? ', active' : ', idle'));
      return chip;
    });
}

function drawLanes(host: HTMLElement, lanes: Lane[]): void {
  if (host.children.length !== lanes.length) {
    const row = (thread: number) =>
      element('li', '', element('span', '', `Thread ${thread}`), element('canvas', ''), element('div', ''));
    host.replaceChildren(...lanes.map((_, thread) => row(thread)));
  }
  const canvases = host.querySelectorAll('canvas');
  for (const [thread, lane] of lanes.entries()) drawLane(canvases[thread] as HTMLCanvasElement, lane);
  // Apart from the drawing, which measures: mixing the two would lay the page out once a lane.
  for (const [thread, lane] of lanes.entries()) {
    canvases[thread]?.nextElementSibling?.replaceChildren(...describe(lane.at(-1) ?? []));
  }
}

/** Fills every `.lanes` list of the page. */
export function mountLanes(mill: Mill): void {
  const hosts = [...document.querySelectorAll<HTMLElement>('.lanes')];
  let lanes: Lane[] = [];
  let sampledAt = 0;
  // A worker that runs short turns is rarely caught active, so the trace counts too.
  const worked = new Set<string>();
  const redraw = onNextFrame(() => {
    for (const host of hosts.filter(isShown)) drawLanes(host, lanes);
  });
  for (const host of hosts) whenStale(host, redraw);

  function holdersOf({ schedulers }: Snapshot, thread: number): Holder[] {
    const custom = [...mill.custom.roots].map(({ hardwareThread, borrowed }) => {
      return { scheduler: 'custom', hardwareThread, borrowed, active: mill.custom.isActive };
    });
    const others = schedulers.flatMap(({ name, processors }) =>
      processors.map(({ hardwareThread, borrowed, active, workerId }) => {
        return {
          scheduler: name,
          hardwareThread,
          borrowed,
          active: active || (mill.isRunning && worked.has(`${name}/${workerId}`)),
        };
      }),
    );
    return [...custom, ...others].filter(({ hardwareThread }) => hardwareThread === thread);
  }

  mill.toggled.on(() => {
    sampledAt = performance.now();
  });
  mill.stopped.on(() => {
    lanes = lanes.map(() => []);
    worked.clear();
    redraw();
  });
  mill.started.on(({ resourceManager }) => {
    sampledAt = performance.now();
    lanes = Array.from({ length: resourceManager.hardwareThreads }, () => []);
  });
  mill.traced.on((events) => {
    for (const event of events) if (event.kind === 'turn') worked.add(`${event.scheduler}/${event.workerId}`);
  });
  mill.sampled.on((snapshot) => {
    // A late sample also stands for those that were missed, so that the lanes keep to the clock.
    const now = performance.now();
    const due = clamp(Math.round((now - sampledAt) / SAMPLE_MS), 1, SAMPLES);
    sampledAt = now;
    lanes = lanes.map((lane, thread) => {
      const holders = holdersOf(snapshot, thread);
      // A pause stops the clock, so only the present changes.
      if (!mill.isRunning) return [...lane.slice(0, -1), holders];
      return [...lane, ...Array<Holder[]>(due).fill(holders)].slice(-SAMPLES);
    });
    worked.clear();
    redraw();
  });
}
