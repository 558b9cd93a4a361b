/** A permit is a count, above the id of the worker that gave it. */
const PERMITS_PER_WORKER = 2 ** 32;

export const makePermit = (workerId: number, count: number) => workerId * PERMITS_PER_WORKER + (count >>> 0);
export const workerOfPermit = (permit: number) => Math.floor(permit / PERMITS_PER_WORKER);

/** One activation's part in call-chain re-entry. A chain is the list of permits that a call carries. */
export class CallChains {
  /** Calls that carry one of these may interleave here. */
  readonly given = new Set<number>();
  /** The permits of the calls that it serves, and how many carry each. */
  readonly #served = new Map<number, number>();

  /** What its own calls pass on. */
  get onward(): number[] | undefined {
    return this.#served.size > 0 ? [...this.#served.keys()] : undefined;
  }

  admits(chain: number[]): boolean {
    return chain.some((permit) => this.given.has(permit));
  }

  serve(chain: number[], change: 1 | -1): void {
    for (const permit of chain) {
      const carriers = (this.#served.get(permit) ?? 0) + change;
      if (carriers === 0) this.#served.delete(permit);
      else this.#served.set(permit, carriers);
    }
  }
}
