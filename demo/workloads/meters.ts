import type { Mill } from '../mill/mill.js';
import { chart, POINT_MS } from '../ui/chart.js';
import { byId } from '../ui/dom.js';
import { rounded, whole } from '../ui/format.js';

/** What the workloads have done since the last reading. */
export interface Tally {
  frames: number;
  tiles: number;
  latenciesMs: number[];
}

function meter(name: string, colour: string, format: (value: number) => string) {
  const { append } = chart(byId(`${name}-chart`), [{ colour }], false);
  return (value: number) => {
    byId(name).textContent = format(value);
    append([value]);
  };
}

export function mountMeters(mill: Mill): Tally {
  const frameRate = meter('frame-rate', 'good', whole);
  const latency = meter('latency', 'series-2', rounded);
  const callRate = meter('call-rate', 'series-2', whole);
  const tileRate = meter('tile-rate', 'series-1', whole);
  const tally: Tally = { frames: 0, tiles: 0, latenciesMs: [] };
  let since = 0;
  let timer: number | undefined;

  function reset(): void {
    Object.assign(tally, { frames: 0, tiles: 0, latenciesMs: [] });
    since = performance.now();
  }

  function read(): void {
    const seconds = (performance.now() - since) / 1000;
    const { frames, tiles, latenciesMs } = tally;
    const median = latenciesMs.sort((a, b) => a - b)[latenciesMs.length >> 1];
    frameRate(frames / seconds);
    if (median !== undefined) latency(median);
    callRate(latenciesMs.length / seconds);
    tileRate(tiles / seconds);
    reset();
  }

  mill.toggled.on(() => {
    clearInterval(timer);
    reset();
    if (mill.isRunning) timer = window.setInterval(read, POINT_MS);
  });
  return tally;
}
