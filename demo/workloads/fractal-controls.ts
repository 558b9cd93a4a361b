import { byId } from '../ui/dom.js';
import { onNavigation, pointIn } from '../ui/input.js';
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
  onNavigation(canvas, {
    zoom: (factor, wheel) => zoom(factor, wheel && pointIn(canvas, wheel)),
    move(direction) {
      autoZoom.checked = false;
      const { x, y, span } = fractal.viewport;
      fractal.render({ x: x + (direction.x * span) / 8, y: y + (direction.y * span) / 8, span });
    },
  });

  return () => {
    const { finishedAt, viewport } = fractal;
    if (!autoZoom.checked || finishedAt === undefined || performance.now() - finishedAt < REST_MS) return;
    if (viewport.span > DEEPEST) fractal.zoom(2);
    else fractal.render(TOUR[++stop % TOUR.length]);
  };
}
