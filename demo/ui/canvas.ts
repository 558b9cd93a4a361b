const darkScheme = matchMedia('(prefers-color-scheme: dark)');

const tokens = new Map<string, string>();
darkScheme.addEventListener('change', () => tokens.clear());

/** The value of one of the theme's custom properties. */
export function token(name: string): string {
  const value = tokens.get(name) || getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
  tokens.set(name, value);
  return value;
}

export const contextOf = (canvas: HTMLCanvasElement) => canvas.getContext('2d') as CanvasRenderingContext2D;

/** Clears the canvas and matches it to its size on screen. Drawing is then in CSS pixels. */
export function prepare(canvas: HTMLCanvasElement) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = devicePixelRatio;
  if (canvas.width !== Math.round(width * scale)) canvas.width = Math.round(width * scale);
  if (canvas.height !== Math.round(height * scale)) canvas.height = Math.round(height * scale);
  const context = contextOf(canvas);
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.clearRect(0, 0, width, height);
  return { context, width, height };
}

/** When the element is shown or resized, and when the theme changes. */
export function whenStale(node: Element, redraw: () => void): void {
  new ResizeObserver(redraw).observe(node);
  darkScheme.addEventListener('change', redraw);
}

export const clamp = (value: number, least: number, most: number) => Math.min(most, Math.max(least, value));
