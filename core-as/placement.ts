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
  T_ID,
  T_PROCESSOR,
  T_RUNNING,
  T_STEP_AT,
} from './layout';
import { hasGroups, interrupt, interruptPage, isIdle } from './parking';
import { processorAt, read, self, threadOf, write } from './region';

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

/** The step in which this worker last made a grain while another had no work. */
let spreadingBeat = -1;

/**
 * The calling worker's processor, if a grain that it makes should live there, and otherwise 0. Once a turn has found
 * a worker without work, all its grains are spread: the first would give that worker work, and the rest would pile up.
 */
export function homeOfMaker(scheduler: i32): i32 {
  const own = read(self + T_PROCESSOR);
  if (own === 0) return 0;
  const residents = read(own + P_RESIDENTS);
  for (let index = read(PROCESSOR_COUNT) - 1; index >= 0; index--) {
    const processor = processorAt(index);
    if (processor === own || !serves(processor, scheduler, false)) continue;
    if (isIdle(processor)) spreadingBeat = read(self + T_BEAT);
    // Residents are the work to come, and most can never move. So no worker gets far ahead of another.
    if (residents - (residents >> 3) > read(processor + P_RESIDENTS) + 2) return 0;
  }
  return spreadingBeat === read(self + T_BEAT) ? 0 : own;
}

/** 0 for the page, and for a worker that is lost or in the pool. */
export function processorOf(workerId: i32): i32 {
  const thread = threadOf(workerId);
  return workerId !== 0 && read(thread + T_ID) === workerId ? read(thread + T_PROCESSOR) : 0;
}

/**
 * How strongly a call from another worker draws a movable grain there: not at all if either worker has a queue.
 * The fuller of the two draws harder, so that a circle of grains ends up on one and stops moving.
 */
export function pullOf(scheduler: i32, workerId: i32): i32 {
  const processor = processorOf(workerId);
  const own = read(self + T_PROCESSOR);
  if (processor === 0 || !serves(processor, scheduler, true) || hasGroups(processor) || hasGroups(own))
    return 0;
  return read(processor + P_RESIDENTS) >= read(own + P_RESIDENTS) ? 4 : 1;
}

/** Counts one more resident on the processor that it returns, which is `wanted` if that is open. 0 if none is. */
export function place(scheduler: i32, placement: i32, moving: bool, wanted: i32): i32 {
  while (true) {
    let processor = wanted !== 0 && serves(wanted, scheduler, moving) ? wanted : 0;
    if (processor === 0 && moving) processor = leastLoaded(scheduler, true, true);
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
