import UPlot from 'uplot';
import 'uplot/dist/uPlot.min.css';
import { token, whenStale } from './canvas.js';
import { isShown, onNextFrame } from './dom.js';

const POINTS = 40;
export const POINT_MS = 500;
const secondsAgo = Array.from({ length: POINTS }, (_, index) => ((index + 1 - POINTS) * POINT_MS) / 1000);

export interface Line {
  /** A theme token. */
  colour: string;
  dashed?: boolean;
}

const axis = (more: UPlot.Axis): UPlot.Axis => ({
  stroke: () => token('muted'),
  font: `11px ${token('font')}`,
  grid: { stroke: () => token('border'), width: 1 },
  ticks: { show: false },
  ...more,
});

/** A time series that fills its host. `append` adds one value to each line. */
export function chart(host: HTMLElement, lines: Line[], hasAxes: boolean) {
  const columns = lines.map(() => Array<number | null>(POINTS).fill(null));
  const options: UPlot.Options = {
    width: 0,
    height: 0,
    padding: hasAxes ? [8, 14, 0, 0] : [2, 0, 1, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false }, y: { range: (_plot, _least, most) => [0, Math.max(most * 1.15, 2)] } },
    axes: hasAxes
      ? [
          axis({
            size: 24,
            grid: { show: false },
            values: (_, all) => all.map((s) => (s ? `${s} s` : 'now')),
          }),
          axis({ size: 42, space: 28 }),
        ]
      : [{ show: false }, { show: false }],
    series: [
      {},
      ...lines.map(({ colour, dashed }) => ({
        stroke: () => token(colour),
        width: 1.5,
        points: { show: false },
        ...(dashed ? { dash: [4, 4] } : { fill: () => `${token(colour)}22` }),
      })),
    ],
  };
  let plot: UPlot | undefined;
  const redraw = onNextFrame(() => {
    if (!isShown(host)) return;
    const size = { width: host.clientWidth, height: host.clientHeight };
    const data: UPlot.AlignedData = [secondsAgo, ...columns];
    plot ??= new UPlot({ ...options, ...size }, data, host);
    plot.setSize(size);
    plot.setData(data);
  });
  whenStale(host, redraw);
  return {
    append(values: number[]): void {
      for (const [index, column] of columns.entries()) {
        column.shift();
        column.push(values[index] ?? null);
      }
      redraw();
    },
    clear(): void {
      for (const column of columns) column.fill(null);
      redraw();
    },
  };
}
