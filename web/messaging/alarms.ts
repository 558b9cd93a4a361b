// Every deadline of this thread in one heap, behind one timer for the earliest.

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const RINGING_MS = 2;

const heap: Alarm[] = [];
let timer: ReturnType<typeof setTimeout> | undefined;
let timerAt = Infinity;
let alarmsSet = 0;

const isBefore = (a: Alarm, b: Alarm) => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Puts `alarm` in the hole at `start`, or wherever above or below it belongs. */
function settle(alarm: Alarm, start: number): void {
  let index = start;
  const fillFrom = (other: Alarm) => {
    const hole = index;
    index = other.index;
    heap[hole] = other;
    other.index = hole;
  };
  while (index > 0 && isBefore(alarm, heap[(index - 1) >> 1] as Alarm))
    fillFrom(heap[(index - 1) >> 1] as Alarm);
  for (;;) {
    const left = heap[index * 2 + 1];
    const right = heap[index * 2 + 2];
    const child = left && right && isBefore(right, left) ? right : left;
    if (!child || !isBefore(child, alarm)) break;
    fillFrom(child);
  }
  heap[index] = alarm;
  alarm.index = index;
}

function armTimer(): void {
  const at = heap[0]?.at ?? Infinity;
  // A timer that is too early only sets itself again; one with nothing to wait for must go.
  if (at >= timerAt && at !== Infinity) return;
  clearTimeout(timer);
  timerAt = at;
  if (at === Infinity) return;
  timer = setTimeout(
    () => {
      timerAt = Infinity;
      ringDue(performance.now());
      armTimer();
    },
    Math.min(Math.ceil(at - performance.now()), LONGEST_TIMER_MS),
  );
}

/** A busy thread calls this between turns, and so does not depend on the browser's timers. */
export function ringDue(now: number): void {
  for (let alarm = heap[0]; alarm && alarm.at <= now; alarm = heap[0]) {
    alarm.clear();
    try {
      alarm.ring();
    } catch (error) {
      reportError(error);
    }
    if (performance.now() - now > RINGING_MS) return;
  }
}

export class Alarm {
  at = 0;
  order = 0;
  index = -1;
  readonly ring: () => void;

  constructor(ring: () => void) {
    this.ring = ring;
  }

  get isSet(): boolean {
    return this.index >= 0;
  }

  /** Replaces the earlier time, if there is one. */
  set(ms: number): void {
    if (ms === Infinity) {
      this.clear();
      return;
    }
    this.at = performance.now() + ms;
    this.order = alarmsSet++;
    settle(this, this.isSet ? this.index : heap.length);
    armTimer();
  }

  clear(): void {
    if (!this.isSet) return;
    const last = heap.pop() as Alarm;
    if (last !== this) settle(last, this.index);
    this.index = -1;
    if (heap.length === 0) armTimer();
  }
}

/** Rejects, and leaves no alarm, if `signal` aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const end = () => {
      alarm.clear();
      signal?.removeEventListener('abort', end);
      if (signal?.aborted) reject(signal.reason);
      else resolve();
    };
    const alarm = new Alarm(end);
    signal?.addEventListener('abort', end);
    alarm.set(ms);
  });
}
