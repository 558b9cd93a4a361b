import type { Mill } from '../mill/mill.js';
import { whenStale } from '../ui/canvas.js';
import { byId, onNextFrame } from '../ui/dom.js';
import { whole } from '../ui/format.js';
import { showSources } from '../ui/source.js';
import { FLOCKS } from './birds.js';
import { onGrains, onMainThread } from './engines.js';
import { Fractal } from './fractal.js';
import { mountFractalControls, TOUR } from './fractal-controls.js';
// biome-ignore lint/correctness/useImportExtensions: this is the file's text, not its module
import source from './grains.ts?raw';
import { mountMeters } from './meters.js';
import { Sky } from './sky.js';

export function mountWorkloads(mill: Mill): void {
  const tally = mountMeters(mill);
  const fractal = new Fractal(TOUR[0], tally);
  const sky = new Sky(tally);
  const zoomOn = mountFractalControls(fractal);
  whenStale(fractal.canvas, fractal.redraw);
  showSources(byId('workloads-source'), [['grains.ts', source]]);

  const useMainThread = byId<HTMLInputElement>('main-thread');
  function chooseEngine(): void {
    const engine = useMainThread.checked ? onMainThread() : mill.runtime && onGrains(mill.runtime);
    fractal.engine = sky.engine = engine;
    for (const note of document.querySelectorAll<HTMLElement>('.main-thread-note')) {
      note.hidden = !useMainThread.checked;
    }
    // Even when paused, so that there is a still picture.
    fractal.render();
    void sky.step().then(() => sky.draw());
  }
  byId('engine').addEventListener('change', () => {
    // A finished fractal is no work, and would leave nothing to compare.
    byId<HTMLInputElement>('auto-zoom').checked = true;
    fractal.erase();
    chooseEngine();
  });
  mill.started.on(chooseEngine);

  const birds = byId<HTMLInputElement>('birds');
  const samples = byId<HTMLInputElement>('samples');
  function readLoad(): void {
    sky.birdsPerFlock = birds.valueAsNumber / FLOCKS;
    fractal.samples = samples.valueAsNumber;
    byId('birds-value').textContent = whole(birds.valueAsNumber);
    byId('samples-value').textContent = whole(samples.valueAsNumber ** 2);
  }
  birds.addEventListener('input', readLoad);
  samples.addEventListener('input', readLoad);
  samples.addEventListener('change', () => fractal.render());
  readLoad();

  mill.sampled.on(({ schedulers }) => {
    byId('moves').textContent = whole(schedulers.reduce((sum, { migrations }) => sum + migrations, 0));
  });

  const animate = onNextFrame(() => {
    if (!mill.isRunning) return;
    tally.frames++;
    sky.draw();
    // After the frame is painted, or the latency would include the painting.
    setTimeout(() => sky.step());
    zoomOn();
    animate();
  });
  mill.toggled.on(() => {
    if (!mill.isRunning) return fractal.abort();
    if (fractal.finishedAt === undefined) fractal.render();
    animate();
  });
}
