// Which processor a grain lives on.
//
// The page closes a processor and then waits for its residents to reach zero. A newcomer counts
// itself first and then checks that the processor is open, so one of them always sees the other.

import {
  BORROWED,
  CLOSED,
  OWNED,
  P_FIXED,
  P_OWNERSHIP,
  P_RESIDENTS,
  P_SCHEDULER,
  P_STALLED,
  P_STUCK_BEAT,
  P_THREAD,
  PLAIN,
  PROCESSOR_COUNT,
  T_BEAT,
  T_PROCESSOR,
  T_RUNNING,
  T_STEP_AT,
} from './layout';
import { hasGroups, interrupt, interruptPage, isIdle } from './parking';
import { processorAt, read, self, write } from './region';

export function serves(processor: i32, scheduler: i32, borrowedToo: bool): bool {
  const ownership = read(processor + P_OWNERSHIP);
  if (ownership !== OWNED && !(borrowedToo && ownership === BORROWED)) return false;
  return read(processor + P_SCHEDULER) === scheduler;
}

/** A worker whose step has lasted this long is in a long turn. */
const STUCK_MS = 25;

/** Code that resumes after an `await` of something else runs outside any step, and only the watchdog sees it. */
function isStuck(processor: i32, thread: i32): bool {
  if (thread === 0) return false;
  if (read(thread + T_RUNNING) !== 0 && read(self + T_STEP_AT) - read(thread + T_STEP_AT) > STUCK_MS)
    return true;
  return read(processor + P_STUCK_BEAT) === read(thread + T_BEAT) + 1;
}

/** Residents are the work to come; present work weighs up to a quarter more, and breaks ties. */
function loadOf(processor: i32): i32 {
  const residents = read(processor + P_RESIDENTS);
  const thread = read(processor + P_THREAD);
  const busy = i32(hasGroups(processor)) + i32(thread !== 0 && read(thread + T_RUNNING) !== 0);
  const trouble = read(processor + P_STALLED) * 2 + i32(isStuck(processor, thread));
  return (trouble << 29) + residents * 16 + busy * (6 + residents * 2) + i32(thread === 0);
}

export function arrive(processor: i32, placement: i32): void {
  atomic.add<i32>(processor + P_RESIDENTS, 1);
  if (placement === PLAIN && atomic.add<i32>(processor + P_FIXED, 1) === 0) interruptPage();
}

export function depart(processor: i32, placement: i32): void {
  if (placement === PLAIN && atomic.sub<i32>(processor + P_FIXED, 1) === 1) interruptPage();
  if (atomic.sub<i32>(processor + P_RESIDENTS, 1) === 1 && read(processor + P_OWNERSHIP) === CLOSED) {
    const thread = read(processor + P_THREAD);
    if (thread !== 0) interrupt(thread);
    interruptPage();
  }
}

/**
 * The open processor with the least load, or 0. `moving` admits borrowed ones and leaves out the
 * caller's own; `idleOnly` those with work.
 */
export function leastLoaded(scheduler: i32, moving: bool, idleOnly: bool): i32 {
  const own = moving ? read(self + T_PROCESSOR) : 0;
  let best = 0;
  let least = i32.MAX_VALUE;
  for (let index = read(PROCESSOR_COUNT) - 1; index >= 0; index--) {
    const processor = processorAt(index);
    if (processor === own || !serves(processor, scheduler, moving)) continue;
    if (idleOnly && !isIdle(processor)) continue;
    const load = loadOf(processor);
    if (load <= least) {
      best = processor;
      least = load;
    }
  }
  return best;
}

/** Counts one more resident on the processor that it returns, or returns 0 if none is open. */
export function place(scheduler: i32, placement: i32, moving: bool): i32 {
  while (true) {
    let processor = moving ? leastLoaded(scheduler, true, true) : 0;
    if (processor === 0) processor = leastLoaded(scheduler, moving, false);
    if (processor === 0) return 0;
    arrive(processor, placement);
    if (serves(processor, scheduler, moving)) return processor;
    depart(processor, placement);
  }
}

/** The worker leaves a closed processor once nothing lives there. */
export function vacate(): void {
  const processor = read(self + T_PROCESSOR);
  if (processor === 0 || read(processor + P_OWNERSHIP) !== CLOSED) return;
  if (read(processor + P_RESIDENTS) !== 0) return;
  write(self + T_PROCESSOR, 0);
  write(processor + P_THREAD, 0);
  interruptPage();
}
