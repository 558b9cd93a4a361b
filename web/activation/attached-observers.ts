import type { Ending } from '../calls/calling-activation.js';

/** The observers that end with an activation: those that it has passed on, and those that it was passed. */
export class AttachedObservers {
  readonly own = new Set<Ending>();
  readonly held = new Set<Ending>();

  add(observer: Ending, isOwn: boolean, onEnd: () => void): void {
    const observers = isOwn ? this.own : this.held;
    observers.add(observer);
    observer.signal.addEventListener('abort', () => {
      observers.delete(observer);
      onEnd();
    });
  }

  disposeAll(): void {
    for (const observer of [...this.own, ...this.held]) observer.dispose();
  }
}
