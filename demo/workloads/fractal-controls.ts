import { byId } from '../ui/dom.js';
import { onNavigation, pointIn } from '../ui/input.js';
import type { Fractal, Viewport } from './fractal.js';

/** Deep places, where a tile takes several frames. Nearer the surface, the main thread would keep up too. */
export const TOUR: [Viewport, ...Viewport[]] = [
  { x: -1.250658, y: 0.0201204, span: 2e-5 },
  { x: -0.743643887037151, y: 0.13182590420533, span: 2e-8 },
  { x: 0.2549870375144766, y: -0.0005679790528465, span: 2e-8 },
];
/** How often the tour zooms in at each place. */
const ZOOMS = 6;
/** Long enough to see the batch scheduler hand back what it borrowed. */
const REST_MS = 600;

/** The returned function, called every frame, goes on with the tour until the visitor takes over. */
export function mountFractalControls(fractal: Fractal): () => void {
  const { canvas } = fractal;
  const autoZoom = byId<HTMLInputElement>('auto-zoom');
  let step = 0;

  function zoom(factor: number, { x, y } = { x: 0.5, y: 0.5 }): void {
    autoZoom.checked = false;
    fractal.zoom(factor, x, y);
  }

  byId('zoom-in').addEventListener('click', () => zoom(2));
  byId('zoom-out').addEventListener('click', () => zoom(1 / 2));
  byId('zoom-reset').addEventListener('click', () => {
    step = 0;
    autoZoom.checked = true;
    fractal.render(TOUR[0]);
  });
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
    const { finishedAt } = fractal;
    if (!autoZoom.checked || finishedAt === undefined || performance.now() - finishedAt < REST_MS) return;
    const place = TOUR[Math.floor(++step / ZOOMS) % TOUR.length] as Viewport;
    fractal.render({ ...place, span: place.span / 2 ** (step % ZOOMS) });
  };
}
