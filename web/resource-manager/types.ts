/** How much of the machine a scheduler needs, and how much it can use. */
export interface SchedulerPolicy {
  /** Roots it owns however crowded the machine is. Default 1; with 0 it may have to wait for a loan. */
  minConcurrency: number;
  /**
   * The most roots it holds at once, counting loans and recalled roots it has yet to return.
   * Default: the number of hardware threads, or `minConcurrency` if that is larger.
   */
  maxConcurrency: number;
  /** Roots it gets for each hardware thread. Default 1. */
  targetOversubscriptionFactor: number;
  /** With `false`, `statistics` is never called and demand is judged from active roots. Default true. */
  dynamicProgressFeedback: boolean;
}

/**
 * Implement this to share cores with other schedulers. A callback may use its roots and its proxy freely:
 * the manager reacts after it returns. If one throws, the first error goes to `console.error`.
 */
export interface ManagedScheduler {
  /** Always the same number, obtained from `getSchedulerId()`. */
  getId(): number;
  /** Called once, by `registerScheduler`. Later changes to the object have no effect. */
  getPolicy(): Partial<SchedulerPolicy>;
  /** Hands over new roots, all inactive. The first grant is empty if the scheduler's share is. */
  addVirtualProcessors(roots: readonly VirtualProcessorRoot[]): void;
  /** Asks for roots back, once each. Call `remove()` now on the unused, and on the rest when they finish. */
  removeVirtualProcessors(roots: readonly VirtualProcessorRoot[]): void;
  /** Another scheduler is running on these roots' hardware threads. Only if minimum equals maximum. */
  notifyResourcesExternallyBusy?(roots: readonly VirtualProcessorRoot[]): void;
  /** No other scheduler is running on these roots' hardware threads. Only if minimum equals maximum. */
  notifyResourcesExternallyIdle?(roots: readonly VirtualProcessorRoot[]): void;
  /** Estimates will do. A scheduler without it is treated as `dynamicProgressFeedback: false`. */
  statistics?(): SchedulerStatistics;
}

/** What a scheduler reports about its work, so that the manager can judge its demand. */
export interface SchedulerStatistics {
  /** Tasks that finished since `statistics` was last called. */
  tasksCompleted: number;
  /** Tasks that came in since `statistics` was last called. */
  tasksArrived: number;
  /** Tasks waiting now, in all queues. */
  tasksEnqueued: number;
  /** Those of the waiting tasks that one more root each would let start. Default: `tasksEnqueued`. */
  tasksRunnable?: number;
}

/** A registered scheduler's line to the manager. */
export interface SchedulerProxy {
  /**
   * Delivers the first grant through `addVirtualProcessors`, then returns.
   * Call it once, and not from inside a scheduler's callback.
   */
  requestInitialVirtualProcessors(): void;
  /** Call when work is waiting for want of a root. The manager reads `statistics` in a microtask. */
  notifyDemandChanged(): void;
  /** Marks one hardware thread busy, for work done outside any root, until the result is removed. */
  subscribeCurrentThread(): ExecutionResource;
  /** Unregisters, and removes all the scheduler's roots and subscriptions. A second call does nothing. */
  shutdown(): void;
}

/** A place on a hardware thread: a root or a subscribed thread. */
export interface ExecutionResource {
  /**
   * Counts from 0. It is bookkeeping, since browsers cannot pin threads: an owned root's number changes
   * when the manager finds it a less crowded one.
   */
  readonly hardwareThread: number;
  /** How many active roots and subscribed threads, of any scheduler, that hardware thread has now. */
  readonly subscriptionLevel: number;
  /** Gives it back. From then on its methods, its setter and `subscriptionLevel` throw INVALID_OPERATION. */
  remove(): void;
}

/** Permission to keep one thread running. */
export interface VirtualProcessorRoot extends ExecutionResource {
  /** Unique on the page. */
  readonly id: number;
  /** True for a loan, which is recalled when the thread's owner wakes or demand falls. Never changes. */
  readonly borrowed: boolean;
  /** Set it while the root holds work that cannot move. It stops the recall of an owned root, not a loan. */
  fixed: boolean;
  /** Says that the root's thread is working. Does nothing if it is active already. */
  activate(): void;
  /** Says that the root's thread has run out of work. Does nothing if it is inactive already. */
  deactivate(): void;
}
