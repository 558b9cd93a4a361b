import { ARROWS, pointIn } from '../ui/canvas.js';
import { byId } from '../ui/dom.js';
import type { Fractal, Viewport } from './fractal.js';

export const TOUR: [Viewport, ...Viewport[]] = [
  { x: -0.743643887037151, y: 0.13182590420533, span: 0.02 },
  { x: -0.77568377, y: 0.13646737, span: 0.03 },
  { x: -0.10109636384562, y: 0.95628651080914, span: 0.3 },
];
const DEEPEST = 2e-6;
/** Long enough to see the batch scheduler hand back what it borrowed. */
const REST_MS = 600;

/** The returned function, called every frame, zooms on by itself until the visitor takes over. */
export function mountFractalControls(fractal: Fractal): () => void {
  const { canvas } = fractal;
  const autoZoom = byId<HTMLInputElement>('auto-zoom');
  let stop = 0;

  function zoom(factor: number, { x, y } = { x: 0.5, y: 0.5 }): void {
    autoZoom.checked = false;
    fractal.zoom(factor, x, y);
  }

  byId('zoom-in').addEventListener('click', () => zoom(2));
  byId('zoom-out').addEventListener('click', () => zoom(1 / 2));
  canvas.addEventListener('click', (event) => zoom(event.shiftKey ? 1 / 2 : 2, pointIn(canvas, event)));
  canvas.addEventListener(
    'wheel',
    (event) => {
      // Otherwise the wheel scrolls the page. A pinch arrives with ctrlKey.
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      zoom(1.15 ** -Math.sign(event.deltaY), pointIn(canvas, event));
    },
    { passive: false },
  );
  canvas.addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    const factor = { '+': 2, '=': 2, '-': 1 / 2 }[event.key];
    if (!arrow && !factor) return;
    event.preventDefault();
    autoZoom.checked = false;
    const { x, y, span } = fractal.viewport;
    if (arrow) fractal.render({ x: x + (arrow.x * span) / 8, y: y + (arrow.y * span) / 8, span });
    else zoom(factor ?? 1);
  });

  return () => {
    const { finishedAt, viewport } = fractal;
    if (!autoZoom.checked || finishedAt === undefined || performance.now() - finishedAt < REST_MS) return;
    if (viewport.span > DEEPEST) fractal.zoom(2);
    else fractal.render(TOUR[++stop % TOUR.length]);
  };
}
