// Call-chain re-entry. A call with `allowCallChainReentrancy` carries a permit of its sender, and an
// activation passes on the permits of all the calls that it serves.
//
// With many calls at once that would take room by their square. So a crowded activation delegates: it tells
// the givers to accept one token of its own for those permits, and passes on only that.

/** A permit, or a delegate's token. Either names the worker that can accept it. */
type Pass = number | string;
export type Chain = Pass[];
export type Delegation = [token: string, permits: number[]];

/** A permit is a count, above the id of the worker that gave it. */
const PERMITS_PER_WORKER = 2 ** 24;
const MOST_PASSED_ON = 16;

export const workerOf = (pass: Pass) =>
  typeof pass === 'string' ? Number.parseInt(pass, 10) : Math.floor(pass / PERMITS_PER_WORKER);

function tally<T>(counts: Map<T, number>, key: T, change: number): number {
  const count = (counts.get(key) ?? 0) + change;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
  return count;
}

/** The permits that one worker's activations have given. */
export class Permits {
  readonly given = new Map<number, { giver: CallChains; tokens: string[] }>();
  readonly tell: (workerId: number, delegation: Delegation) => void;
  readonly #workerId: number;
  #made = 0;

  constructor(workerId: number, tell: Permits['tell']) {
    this.#workerId = workerId;
    this.tell = tell;
  }

  next(): number {
    let permit: number;
    do permit = this.#workerId * PERMITS_PER_WORKER + (this.#made++ % PERMITS_PER_WORKER);
    while (this.given.has(permit));
    return permit;
  }

  accept([token, permits]: Delegation): void {
    for (const permit of permits) {
      const given = this.given.get(permit);
      given?.tokens.push(token);
      given?.giver.accept(token);
    }
  }
}

/** One activation's part. */
export class CallChains {
  readonly #permits: Permits;
  readonly #onAccept: () => void;
  /** Calls that carry one of these may interleave here. */
  readonly #accepted = new Map<Pass, number>();
  /** What the calls that it serves carry, and how many carry each. */
  readonly #served = new Map<Pass, number>();
  /** What it passes on: each for itself, or a token for so many permits. */
  readonly #onward = new Map<Pass, number>();
  readonly #tokenOfPermit = new Map<Pass, string>();
  readonly #tokenOfWorker = new Map<number, string>();

  constructor(permits: Permits, onAccept: () => void) {
    this.#permits = permits;
    this.#onAccept = onAccept;
  }

  get hasGiven(): boolean {
    return this.#accepted.size > 0;
  }

  give(): number {
    const permit = this.#permits.next();
    this.#permits.given.set(permit, { giver: this, tokens: [] });
    this.#accepted.set(permit, 1);
    return permit;
  }

  accept(token: string): void {
    if (tally(this.#accepted, token, 1) === 1) this.#onAccept();
  }

  revoke(permit: number): void {
    const { given } = this.#permits;
    for (const pass of [permit, ...(given.get(permit)?.tokens ?? [])]) tally(this.#accepted, pass, -1);
    given.delete(permit);
  }

  admits(chain: Chain): boolean {
    return chain.some((pass) => this.#accepted.has(pass));
  }

  serve(chain: Chain, change: 1 | -1): void {
    for (const pass of chain) {
      // Only the first to come and the last to go matter.
      if (tally(this.#served, pass, change) !== Math.max(change, 0)) continue;
      tally(this.#onward, this.#tokenOfPermit.get(pass) ?? pass, change);
      this.#tokenOfPermit.delete(pass);
    }
  }

  /** What its own calls carry. */
  get onward(): Chain | undefined {
    if (this.#onward.size > MOST_PASSED_ON) this.#delegate();
    return this.#onward.size > 0 ? [...this.#onward.keys()] : undefined;
  }

  #delegate(): void {
    const delegations = new Map<number, Delegation>();
    for (const permit of [...this.#onward.keys()]) {
      if (typeof permit === 'string') continue;
      const workerId = workerOf(permit);
      let token = this.#tokenOfWorker.get(workerId);
      if (!token || !this.#onward.has(token)) token = `${workerId} ${this.#permits.next()}`;
      this.#tokenOfWorker.set(workerId, token);
      this.#tokenOfPermit.set(permit, token);
      this.#onward.delete(permit);
      tally(this.#onward, token, 1);
      if (!delegations.get(workerId)?.[1].push(permit)) delegations.set(workerId, [token, [permit]]);
    }
    for (const [workerId, delegation] of delegations) this.#permits.tell(workerId, delegation);
  }
}
