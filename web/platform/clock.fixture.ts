import { afterEach, beforeEach, expect, vi } from 'vitest';
import { systemClock } from './clock.js';
import { TimerQueue } from './timer-queue.js';

let frozenMs = 0;

export const reported = vi.fn();
export const timers = new TimerQueue(systemClock, reported);

/** Also checks that each test leaves no timer. */
export function installFakeClock(): void {
  beforeEach(() => {
    frozenMs = 0;
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'], now: 0 });
    vi.stubGlobal('performance', { now: () => Date.now() + frozenMs });
  });
  afterEach(() => {
    const left = vi.getTimerCount();
    vi.useRealTimers();
    vi.unstubAllGlobals();
    expect(left).toBe(0);
  });
}

export function pass(ms: number): void {
  vi.advanceTimersByTime(ms);
}

/** Time passes, and no timer runs. */
export function freeze(ms: number): void {
  frozenMs += ms;
}
