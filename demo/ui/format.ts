export const whole = (value: number) => Math.round(value).toLocaleString('en');

export const plural = (count: number, noun: string) => (count === 1 ? noun : `${noun}s`);

/** Two or three significant digits, for values from 0.01 up. */
export function rounded(value: number): string {
  if (value >= 10) return whole(value);
  return value.toFixed(value >= 1 ? 1 : 2);
}

export const duration = (ms: number) => (ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${rounded(ms)} ms`);
