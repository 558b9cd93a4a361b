import {
  getSchedulerId,
  type ManagedScheduler,
  type SchedulerPolicy,
  type VirtualProcessorRoot,
} from 'grainmill';

export type Happening = 'add' | 'remove' | 'busy' | 'idle';
type Roots = readonly VirtualProcessorRoot[];

/**
 * Stands for a thread pool of your own. It reserves one thread and runs nothing on it. Only a
 * scheduler whose minimum is its maximum is told when others use its threads.
 */
export class CustomScheduler implements ManagedScheduler {
  readonly roots = new Set<VirtualProcessorRoot>();
  readonly #id = getSchedulerId();
  readonly #report: (happening: Happening, hardwareThread: number) => void;
  #isActive = false;

  constructor(report: (happening: Happening, hardwareThread: number) => void) {
    this.#report = report;
  }

  get isActive(): boolean {
    return this.#isActive;
  }

  set isActive(isActive: boolean) {
    this.#isActive = isActive;
    for (const root of this.roots) {
      if (isActive) root.activate();
      else root.deactivate();
    }
  }

  getId(): number {
    return this.#id;
  }

  getPolicy(): Partial<SchedulerPolicy> {
    return { minConcurrency: 1, maxConcurrency: 1 };
  }

  addVirtualProcessors(roots: Roots): void {
    for (const root of roots) {
      this.roots.add(root);
      if (this.#isActive) root.activate();
      this.#report('add', root.hardwareThread);
    }
  }

  removeVirtualProcessors(roots: Roots): void {
    for (const root of roots) {
      this.#report('remove', root.hardwareThread);
      this.roots.delete(root);
      root.remove();
    }
  }

  notifyResourcesExternallyBusy(roots: Roots): void {
    for (const root of roots) this.#report('busy', root.hardwareThread);
  }

  notifyResourcesExternallyIdle(roots: Roots): void {
    for (const root of roots) this.#report('idle', root.hardwareThread);
  }
}
