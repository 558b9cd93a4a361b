export const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));

export const times = <T>(length: number, make: (index: number) => T): T[] =>
  Array.from({ length }, (_, index) => make(index));

export function check(isRight: boolean, what: string): asserts isRight {
  if (!isRight) throw new Error(`Wrong result: ${what}.`);
}

export function quantile(values: readonly number[], share: number): number {
  const sorted = [...values].sort((a, b) => a - b);
  const place = (sorted.length - 1) * share;
  return ((sorted[Math.floor(place)] ?? NaN) + (sorted[Math.ceil(place)] ?? NaN)) / 2;
}

export const median = (values: readonly number[]) => quantile(values, 0.5);

/** Reading the clock costs about as much as the fastest calls do. */
const CALLS_PER_CLOCK_READING = 64;

/** Keeps `lanes` calls in flight until the time is up, and returns microseconds per call. */
export async function keepInFlight<Reply>(
  lanes: number,
  boxMs: number,
  call: (n: number) => Promise<Reply>,
  isRight: (reply: Reply, n: number) => boolean,
): Promise<number> {
  const began = performance.now();
  let sent = 0;
  let isOver = false;
  const lane = async () => {
    while (!isOver) {
      const n = sent++;
      check(isRight(await call(n), n), 'a reply does not match its call');
      if (n % CALLS_PER_CLOCK_READING === 0 && performance.now() - began >= boxMs) isOver = true;
    }
  };
  try {
    await Promise.all(times(lanes, lane));
  } finally {
    isOver = true;
  }
  return ((performance.now() - began) * 1000) / sent;
}

export const echoNumbers = (lanes: number, boxMs: number, echo: (n: number) => Promise<unknown>) =>
  keepInFlight(lanes, boxMs, echo, (reply, n) => reply === n);

/** Repeats a batch of `size` operations until the time is up, and returns microseconds per operation. */
export async function repeat(
  boxMs: number,
  size: number,
  batch: (first: number) => unknown,
): Promise<number> {
  const began = performance.now();
  let done = 0;
  do {
    await batch(done);
    done += size;
  } while (performance.now() - began < boxMs);
  return ((performance.now() - began) * 1000) / done;
}
