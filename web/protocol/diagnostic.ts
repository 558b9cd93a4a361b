export interface Diagnostic {
  /** Later releases may add kinds. */
  kind:
    | 'not-isolated'
    | 'long-turn'
    | 'suspected-deadlock'
    | 'stuck-request'
    | 'unhandled-error'
    | 'worker-lost';
  message: string;
  /** Each as `Type/key`. */
  grains: string[];
  error?: unknown;
}

export function longTurnMessage(who: string, ms: number, limitMs: number): string {
  return (
    `A turn of ${who} held its worker for ${Math.round(ms)} ms or more; longTurnMs is ${limitMs}. ` +
    'Split it with `await ctx.delay(0)`, hand the work to `ctx.run`, or raise longTurnMs.'
  );
}
