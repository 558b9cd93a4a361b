export const TILE_PIXELS = 96;

export interface Tile {
  /** The top left corner in the complex plane, and the side of one pixel. */
  x: number;
  y: number;
  step: number;
  iterations: number;
  /** Samples along each side of a pixel. */
  samples: number;
}

const STOPS = [
  [10, 12, 38],
  [22, 70, 120],
  [70, 190, 200],
  [250, 244, 220],
  [247, 165, 50],
  [140, 40, 50],
];
const SHADES = 1024;
const palette = Uint8Array.from({ length: SHADES * 3 }, (_, index) => {
  const place = (Math.floor(index / 3) / SHADES) * STOPS.length;
  const channel = (stop: number) => STOPS[Math.floor(stop) % STOPS.length]?.[index % 3] ?? 0;
  return channel(place) + (channel(place + 1) - channel(place)) * (place % 1);
});

/** An offset into the palette. Points that never escape get the first colour. */
function shadeAt(cx: number, cy: number, iterations: number): number {
  let x = 0;
  let y = 0;
  for (let count = 0; count < iterations; count++) {
    const xx = x * x;
    const yy = y * y;
    if (xx + yy > 256) {
      const smooth = Math.max(0, count - Math.log2(Math.log2(xx + yy)));
      return (Math.floor(smooth ** 0.5 * 85) % SHADES) * 3;
    }
    y = 2 * x * y + cy;
    x = xx - yy + cx;
  }
  return 0;
}

export function paintTile({ x, y, step, iterations, samples }: Tile, signal: AbortSignal) {
  const pixels = new Uint8ClampedArray(TILE_PIXELS * TILE_PIXELS * 4);
  const count = samples * samples;
  for (let row = 0; row < TILE_PIXELS; row++) {
    // The abort is in shared memory, so a loop sees it without awaiting.
    signal.throwIfAborted();
    for (let column = 0; column < TILE_PIXELS; column++) {
      let red = 0;
      let green = 0;
      let blue = 0;
      for (let sample = 0; sample < count; sample++) {
        const across = column + (sample % samples) / samples;
        const down = row + Math.floor(sample / samples) / samples;
        const shade = shadeAt(x + across * step, y + down * step, iterations);
        red += palette[shade] as number;
        green += palette[shade + 1] as number;
        blue += palette[shade + 2] as number;
      }
      const at = (row * TILE_PIXELS + column) * 4;
      pixels[at] = red / count;
      pixels[at + 1] = green / count;
      pixels[at + 2] = blue / count;
      pixels[at + 3] = 255;
    }
  }
  return pixels;
}
