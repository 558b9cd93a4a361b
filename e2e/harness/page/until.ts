// Taken now, so that a scenario which counts or fakes timers does not see the harness's own.
export const { setTimeout, clearTimeout } = globalThis;

/** Asks until the answer is truthy, and returns it. */
export async function until<T>(condition: () => T, timeoutMs = 10_000): Promise<NonNullable<Awaited<T>>> {
  const timeout = new Error(`Still not true after ${timeoutMs} ms: ${condition}`);
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const answer = await condition();
    if (answer) return answer;
    if (performance.now() > deadline) throw timeout;
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
}
