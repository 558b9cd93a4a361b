const WINDOW_MS = 10_000;

/** Keeps diagnostics from flooding: a few of each kind in a window, and each subject once. */
export class Throttle {
  readonly #most: number;
  readonly #windows = new Map<
    string,
    { endsAt: number; passed: number; skipped: number; subjects: Set<string> }
  >();

  constructor(most: number) {
    this.#most = most;
  }

  /** Undefined to skip this one. Otherwise words to add to its message, about those skipped before. */
  pass(now: number, kind: string, subject?: string): string | undefined {
    let window = this.#windows.get(kind);
    let skipped = 0;
    if (!window || now >= window.endsAt) {
      skipped = window?.skipped ?? 0;
      window = { endsAt: now + WINDOW_MS, passed: 0, skipped: 0, subjects: new Set() };
      this.#windows.set(kind, window);
    }
    if (subject !== undefined && window.subjects.has(subject)) return undefined;
    if (window.passed >= this.#most) {
      window.skipped++;
      return undefined;
    }
    window.passed++;
    if (subject !== undefined) window.subjects.add(subject);
    return skipped > 0 ? ` (${skipped} earlier ones were not reported.)` : '';
  }
}
