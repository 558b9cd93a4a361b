import { unlessStopped } from '../mill/mill.js';
import { clamp, prepare, whenStale } from '../ui/canvas.js';
import { byId, isShown, onNextFrame } from '../ui/dom.js';
import { clearFailure } from '../ui/failure.js';
import { ARROWS, isShortcut, pointIn } from '../ui/input.js';
import { BIRD_FIELDS, FLOCKS, SKY } from './birds.js';
import type { Engine } from './engines.js';
import type { Tally } from './meters.js';
import { type Colour, css, workerColour } from './worker-colour.js';

const TICK_MS = 1000 / 60;
const ORBIT = 130;

interface Flock {
  birds: Float32Array;
  colour: Colour;
  steppedAt: number;
  isStepping: boolean;
}

/** Asks every flock for one step a frame, and draws it in the colour of the worker that answered. */
export class Sky {
  engine: Engine | undefined;
  birdsPerFlock = 0;
  readonly #canvas = byId<HTMLCanvasElement>('sky');
  readonly #redraw = onNextFrame(() => this.draw());
  readonly #tally: Tally;
  readonly #flocks: Flock[] = Array.from({ length: FLOCKS }, () => ({
    birds: new Float32Array(),
    colour: [],
    steppedAt: 0,
    isStepping: false,
  }));
  /** From 0 to 1 across the canvas. */
  #goal = { x: 0.5, y: 0.5 };
  #isSteered = false;

  constructor(tally: Tally) {
    this.#tally = tally;
    const canvas = this.#canvas;
    whenStale(canvas, this.#redraw);
    canvas.addEventListener('pointermove', (event) => {
      this.#isSteered = true;
      this.#goal = pointIn(canvas, event);
    });
    canvas.addEventListener('keydown', (event) => {
      const arrow = ARROWS[event.key];
      if (!arrow || isShortcut(event)) return;
      event.preventDefault();
      this.#isSteered = true;
      const { x, y } = this.#goal;
      this.#goal = { x: clamp(x + arrow.x / 12, 0, 1), y: clamp(y + arrow.y / 8, 0, 1) };
    });
    for (const type of ['pointerleave', 'blur']) {
      canvas.addEventListener(type, () => {
        this.#isSteered = false;
      });
    }
  }

  async step(): Promise<void> {
    const now = performance.now();
    if (!this.#isSteered) {
      this.#goal = { x: 0.5 + 0.24 * Math.sin(now / 1900), y: 0.5 + 0.14 * Math.sin(now / 1300) };
    }
    await Promise.all(this.#flocks.map((flock, index) => this.#stepFlock(flock, index, now)));
  }

  async #stepFlock(flock: Flock, index: number, now: number): Promise<void> {
    if (!this.engine || flock.isStepping) return;
    const angle = (index / FLOCKS) * 2 * Math.PI + now / 2500;
    const reach = this.#isSteered ? ORBIT / 2 : ORBIT;
    const steering = {
      x: this.#goal.x * SKY.width + Math.cos(angle) * reach * 1.3,
      y: this.#goal.y * SKY.height + Math.sin(angle) * reach,
      birds: this.birdsPerFlock,
      ticks: Math.min(3, (now - flock.steppedAt) / TICK_MS),
    };
    flock.steppedAt = now;
    flock.isStepping = true;
    try {
      const sentAt = performance.now();
      const { birds, workerId } = await this.engine.step(index, steering);
      this.#tally.latenciesMs.push(performance.now() - sentAt);
      clearFailure(flock);
      flock.birds = birds;
      // Gradually: a flock that moves often would flash.
      flock.colour = workerColour(workerId).map(
        (wanted, channel) => wanted + ((flock.colour[channel] ?? wanted) - wanted) * 0.9 ** steering.ticks,
      );
    } catch (error) {
      unlessStopped(flock, error);
    }
    flock.isStepping = false;
  }

  draw(): void {
    if (!isShown(this.#canvas)) return;
    const { context, width } = prepare(this.#canvas);
    context.scale(width / SKY.width, width / SKY.width);
    // Without a GPU, lines of at most one pixel are several times cheaper than wider ones.
    context.lineWidth = (0.99 * SKY.width) / width;
    for (const { birds, colour } of this.#flocks) {
      context.strokeStyle = css(colour);
      context.beginPath();
      for (let at = 0; at < birds.length; at += BIRD_FIELDS) {
        const x = birds[at] as number;
        const y = birds[at + 1] as number;
        context.moveTo(x, y);
        context.lineTo(x - 2 * (birds[at + 2] as number), y - 2 * (birds[at + 3] as number));
      }
      context.stroke();
    }
    context.strokeStyle = '#ffffff';
    context.beginPath();
    context.arc(this.#goal.x * SKY.width, this.#goal.y * SKY.height, 7, 0, 2 * Math.PI);
    context.stroke();
  }
}
