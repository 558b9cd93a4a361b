import { unlessStopped } from '../mill/mill.js';
import { clamp, contextOf } from '../ui/canvas.js';
import { byId, element, isShown, onNextFrame, reducedMotion } from '../ui/dom.js';
import { clearFailure } from '../ui/failure.js';
import { whole } from '../ui/format.js';
import type { Engine } from './engines.js';
import { TILE_PIXELS } from './mandelbrot.js';
import type { Tally } from './meters.js';
import { css, workerColour } from './worker-colour.js';

const COLUMNS = 8;
const ROWS = 5;
const WIDTH = COLUMNS * TILE_PIXELS;
const HEIGHT = ROWS * TILE_PIXELS;
const WIDEST = 4;
/** Below this, doubles cannot tell one pixel from the next. */
const NARROWEST = 1e-11;
const GLIDE_MS = 160;
const OUTLINE_MS = 700;

/** A centre and a width, in the complex plane. */
export interface Viewport {
  x: number;
  y: number;
  span: number;
}

interface Picture extends Viewport {
  canvas: HTMLCanvasElement;
  fresh: { left: number; top: number; colour: string; at: number }[];
}

const distanceToCentre = ({ left, top }: { left: number; top: number }) =>
  Math.hypot(left + (TILE_PIXELS - WIDTH) / 2, top + (TILE_PIXELS - HEIGHT) / 2);

const corners = Array.from({ length: COLUMNS * ROWS }, (_, index) => ({
  left: (index % COLUMNS) * TILE_PIXELS,
  top: Math.floor(index / COLUMNS) * TILE_PIXELS,
})).sort((a, b) => distanceToCentre(a) - distanceToCentre(b));

/** Renders a viewport in tiles, over the earlier pictures stretched to fit. */
export class Fractal {
  readonly canvas = byId<HTMLCanvasElement>('fractal');
  engine: Engine | undefined;
  samples = 2;
  viewport: Viewport;
  /** When the last tile came. Undefined while some are missing. */
  finishedAt: number | undefined;
  readonly redraw = onNextFrame((now) => this.#draw(now));
  readonly #tally: Tally;
  #shown: Viewport;
  #drawnAt = 0;
  #pictures: Picture[] = [];
  #stale = new AbortController();
  #counts = { painted: 0, aborted: 0 };

  constructor(viewport: Viewport, tally: Tally) {
    this.viewport = this.#shown = viewport;
    this.#tally = tally;
    Object.assign(this.canvas, { width: WIDTH, height: HEIGHT });
  }

  /** The point at `x`, `y` (from 0 to 1 across the canvas) stays where it is. */
  zoom(factor: number, x = 0.5, y = 0.5): void {
    const old = this.viewport;
    const span = clamp(old.span / factor, NARROWEST, WIDEST);
    const shrunk = old.span - span;
    this.render({ x: old.x + (x - 0.5) * shrunk, y: old.y + ((y - 0.5) * shrunk * HEIGHT) / WIDTH, span });
  }

  abort(): void {
    this.#stale.abort();
  }

  /** Forgets the earlier pictures, so that the next is seen to arrive. */
  erase(): void {
    this.#pictures = [];
  }

  render(wanted = this.viewport): void {
    this.abort();
    // The centre stays in the rectangle that holds the set.
    const viewport = { x: clamp(wanted.x, -2, 0.5), y: clamp(wanted.y, -1.2, 1.2), span: wanted.span };
    this.viewport = viewport;
    this.finishedAt = undefined;
    const { engine, samples } = this;
    if (!engine) return;
    this.#stale = new AbortController();
    const { signal } = this.#stale;
    const canvas = Object.assign(element('canvas', ''), { width: WIDTH, height: HEIGHT });
    const picture: Picture = { ...viewport, canvas, fresh: [] };
    this.#pictures = [...this.#pictures.filter(({ fresh }) => fresh.length > 0).slice(-3), picture];

    const step = viewport.span / WIDTH;
    const iterations = Math.round(150 + 70 * Math.log2(WIDEST / viewport.span));
    for (const { left, top } of corners) {
      const x = viewport.x + (left - WIDTH / 2) * step;
      const y = viewport.y + (top - HEIGHT / 2) * step;
      engine.paint({ x, y, step, iterations, samples }, signal).then(
        ({ pixels, workerId }) => {
          contextOf(canvas).putImageData(new ImageData(pixels, TILE_PIXELS), left, top);
          const at = performance.now();
          picture.fresh.push({ left, top, colour: css(workerColour(workerId)), at });
          if (picture.fresh.length === corners.length && !signal.aborted) {
            this.finishedAt = at;
            clearFailure(this);
          }
          this.#tally.tiles++;
          this.#counts.painted++;
          this.redraw();
        },
        (error) => {
          if (signal.aborted) this.#counts.aborted++;
          else unlessStopped(this, error);
        },
      );
    }
    this.redraw();
  }

  #draw(now: number): void {
    if (!isShown(this.canvas)) return;
    const isGliding = this.#glide(Math.min(now - this.#drawnAt, 100));
    this.#drawnAt = now;
    const context = contextOf(this.canvas);
    context.clearRect(0, 0, WIDTH, HEIGHT);
    const shown = this.#shown;
    let isFading = false;
    for (const { x, y, span, canvas, fresh } of this.#pictures) {
      const scale = span / shown.span;
      if (scale > 1000) continue;
      const left = ((x - shown.x) / shown.span + (1 - scale) / 2) * WIDTH;
      const top = ((y - shown.y) / shown.span) * WIDTH + ((1 - scale) / 2) * HEIGHT;
      context.save();
      context.setTransform(scale, 0, 0, scale, left, top);
      context.drawImage(canvas, 0, 0);
      context.lineWidth = 2 / scale;
      for (const tile of fresh) {
        if (reducedMotion.matches || now - tile.at > OUTLINE_MS) continue;
        isFading = true;
        context.globalAlpha = Math.min(1, 1 - (now - tile.at) / OUTLINE_MS);
        context.strokeStyle = tile.colour;
        context.strokeRect(tile.left + 1, tile.top + 1, TILE_PIXELS - 2, TILE_PIXELS - 2);
      }
      context.restore();
    }
    if (!isGliding && this.finishedAt !== undefined) this.#pictures = this.#pictures.slice(-1);
    byId('magnification').textContent = whole(WIDEST / this.viewport.span);
    byId('tiles-painted').textContent = whole(this.#counts.painted);
    byId('tiles-aborted').textContent = whole(this.#counts.aborted);
    if (isGliding || isFading) this.redraw();
  }

  /** Brings what is shown closer to the viewport. False once it is there. */
  #glide(elapsedMs: number): boolean {
    const [from, to] = [this.#shown, this.viewport];
    const gap = Math.hypot(to.x - from.x, to.y - from.y, to.span - from.span) / Math.min(to.span, from.span);
    const isGliding = gap > 0.002 && gap < 50 && !reducedMotion.matches;
    const mix = (field: keyof Viewport) =>
      to[field] + (from[field] - to[field]) * Math.exp(-elapsedMs / GLIDE_MS);
    this.#shown = isGliding ? { x: mix('x'), y: mix('y'), span: mix('span') } : to;
    return isGliding;
  }
}
