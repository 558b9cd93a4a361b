import { withOptions } from 'grainmill';
import type { MillRuntime } from '../mill/mill.js';
import { fly, type Steering } from './birds.js';
import { paintTile, type Tile } from './mandelbrot.js';

/** Where the two workloads run. The main thread has no worker id. */
export interface Engine {
  paint(
    tile: Tile,
    signal: AbortSignal,
  ): Promise<{ pixels: Uint8ClampedArray<ArrayBuffer>; workerId?: number }>;
  step(flock: number, steering: Steering): Promise<{ birds: Float32Array; workerId?: number }>;
}

export const onGrains = (runtime: MillRuntime): Engine => ({
  // As an option the signal drops a tile that is queued; as an argument it stops one half done.
  paint: (tile, signal) =>
    withOptions(runtime.grain('Painter', 'mandelbrot'), { signal, timeoutMs: Infinity }).paint(tile, signal),
  step: (flock, steering) => runtime.grain('Flock', String(flock)).step(steering),
});

const nextTask = () => new Promise((resolve) => setTimeout(resolve));

/** To be fair to the main thread, it gets back to its event loop after every tile. */
export function onMainThread(): Engine {
  const flocks: Float32Array[] = [];
  let queue: Promise<unknown> = Promise.resolve();
  return {
    paint(tile, signal) {
      const painted = queue.then(async () => {
        signal.throwIfAborted();
        await nextTask();
        return { pixels: paintTile(tile, signal) };
      });
      queue = painted.catch(() => {});
      return painted;
    },
    async step(flock, steering) {
      await nextTask();
      const birds = fly(flocks[flock] ?? new Float32Array(), steering);
      flocks[flock] = birds;
      return { birds };
    },
  };
}
