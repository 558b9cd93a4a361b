import type { TraceEvent } from 'grainmill';
import { colourOf } from '../mill/settings.js';
import { prepare, token } from '../ui/canvas.js';

export type Mark = Extract<TraceEvent, { kind: 'turn' | 'migration' }>;

export const GUTTER = 72;
const AXIS = 26;
const ROW = 40;
const BAR = 24;
/** How far from a mark the pointer still finds it. */
const REACH = 8;

export const endOf = (mark: Mark) => mark.at + (mark.kind === 'turn' ? mark.durationMs : 0);

/** Turns and moves in a stretch of time, a row for each worker. */
export class Plot {
  readonly #canvas: HTMLCanvasElement;
  #workers: number[] = [];
  #marks: Mark[] = [];
  #from = 0;
  #pixelsPerMs = 1;

  constructor(canvas: HTMLCanvasElement) {
    this.#canvas = canvas;
  }

  #x(at: number): number {
    return GUTTER + (at - this.#from) * this.#pixelsPerMs;
  }

  #y(workerId: number): number {
    return AXIS + (this.#workers.indexOf(workerId) + 0.5) * ROW;
  }

  #box(mark: Mark) {
    const left = this.#x(mark.at);
    if (mark.kind === 'turn') {
      const width = Math.max(1, mark.durationMs * this.#pixelsPerMs - 1);
      return { left, top: this.#y(mark.workerId) - BAR / 2, width, height: BAR };
    }
    const [from, to] = [this.#y(mark.fromWorkerId), this.#y(mark.toWorkerId)];
    return { left, top: Math.min(from, to), width: 1, height: Math.abs(to - from) };
  }

  markAt(x: number, y: number): Mark | undefined {
    let best: Mark | undefined;
    let least = REACH;
    for (const mark of this.#marks) {
      const { left, top, width, height } = this.#box(mark);
      const distance = Math.hypot(
        Math.max(left - x, x - left - width, 0),
        Math.max(top - y, y - top - height, 0),
      );
      if (distance <= least) [best, least] = [mark, distance];
    }
    return best;
  }

  draw(all: Mark[], workers: number[], from: number, spanMs: number, chosen: Mark | undefined): void {
    this.#canvas.style.height = `${AXIS + Math.max(workers.length, 3) * ROW}px`;
    const { context, width, height } = prepare(this.#canvas);
    this.#workers = workers;
    this.#marks = all.filter((mark) => endOf(mark) >= from && mark.at <= from + spanMs);
    this.#from = from;
    this.#pixelsPerMs = (width - GUTTER) / spanMs;

    context.font = `12px ${token('font')}`;
    context.textBaseline = 'middle';
    for (const workerId of workers) {
      context.fillStyle = token('sunken');
      context.fillRect(GUTTER, this.#y(workerId) - ROW / 2 + 3, width, ROW - 6);
      context.fillStyle = token('muted');
      context.fillText(`Worker ${workerId}`, 0, this.#y(workerId));
    }
    context.save();
    context.beginPath();
    context.rect(GUTTER, 0, width, height);
    context.clip();
    this.#drawAxis(context, spanMs, height);
    for (const mark of this.#marks) if (mark.kind === 'turn') this.#drawTurn(context, mark);
    for (const mark of this.#marks) if (mark.kind === 'migration') this.#drawMove(context, mark);
    if (chosen) {
      const box = this.#box(chosen);
      context.strokeStyle = token('text');
      context.lineWidth = 2;
      context.strokeRect(box.left - 2, box.top - 2, box.width + 4, box.height + 4);
    }
    context.restore();
  }

  #drawAxis(context: CanvasRenderingContext2D, spanMs: number, height: number): void {
    const roughMs = 80 / this.#pixelsPerMs;
    const power = 10 ** Math.floor(Math.log10(roughMs));
    const stepMs = power * ([1, 2, 5].find((factor) => factor * power >= roughMs) ?? 10);
    const digits = Math.max(0, 3 - Math.floor(Math.log10(stepMs)));
    for (let at = Math.floor(this.#from / stepMs) * stepMs; at < this.#from + spanMs; at += stepMs) {
      context.fillStyle = token('border');
      context.fillRect(this.#x(at), 4, 1, height);
      const label = `${(at / 1000).toFixed(digits)} s`;
      const left = this.#x(at) + 5;
      const isWhole =
        left >= GUTTER && left + context.measureText(label).width <= this.#x(this.#from + spanMs);
      context.fillStyle = token('muted');
      if (isWhole && at >= 0) context.fillText(label, left, 12);
    }
  }

  #drawTurn(context: CanvasRenderingContext2D, turn: Mark & { kind: 'turn' }): void {
    const { left, top, width, height } = this.#box(turn);
    context.fillStyle = token(colourOf(turn.scheduler));
    context.fillRect(left, top, width, height);
    const textLeft = Math.max(left, GUTTER) + 5;
    const room = left + width - textLeft - 5;
    if (room < 28) return;
    const fits = (name: string) => context.measureText(name).width < room;
    context.fillStyle = token('surface');
    context.fillText([`${turn.grain}.${turn.method}`, turn.method].find(fits) ?? '', textLeft, top + BAR / 2);
  }

  #drawMove(context: CanvasRenderingContext2D, move: Mark & { kind: 'migration' }): void {
    const [x, from, to] = [this.#x(move.at), this.#y(move.fromWorkerId), this.#y(move.toWorkerId)];
    const back = to - Math.sign(to - from) * 8;
    context.fillStyle = token('series-4');
    context.fillRect(x - 0.5, from, 1, back - from);
    context.beginPath();
    context.moveTo(x, to);
    context.lineTo(x - 4, back);
    context.lineTo(x + 4, back);
    context.fill();
  }
}
