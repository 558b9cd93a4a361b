// A transaction's receipt is stored with its commit, and so in its grain's own object. Another object asks for it with
// a call that no grain sees.

import type { Silo } from '../../activation/silo.js';
import { Target } from '../../calls/reference.js';
import type { Copy } from '../../codec/index.js';
import { FREE, unlisted } from '../../protocol/manifest.js';
import type { Ticket } from '../../protocol/ticket.js';
import { MOST_RUNS, nameOfGrain } from '../../remote/socket.js';
import { receiptsIn } from '../../transactions/index.js';
import { madeAt, RECEIPT_LIFE_MS } from '../../transactions/receipt-names.js';
import type { ReceiptDesk } from '../../transactions/runs.js';

export const BAR = '(bar)';
export const FORGET = '(forget)';

export class Receipts implements ReceiptDesk {
  readonly #silo: Silo;
  readonly #isOwn: (name: string) => boolean;

  constructor(silo: Silo, isOwn: (name: string) => boolean) {
    this.#silo = silo;
    this.#isOwn = isOwn;
  }

  /** For this object's own receipts. */
  async serve(name: typeof BAR | typeof FORGET, args: unknown[]): Promise<Copy | undefined> {
    const stored = receiptsIn((await this.#silo.openStore()).records);
    if (name === BAR) return stored.bar(...(args as [string, number]));
    await stored.forget(args as string[]);
    return undefined;
  }

  /** One that is not deleted now is when it has grown old. */
  forgetOwn(lines: string[]): void {
    this.serve(FORGET, lines).catch(() => {});
  }

  #ask({ type, key }: Target, name: typeof BAR | typeof FORGET, args: unknown[]): Promise<Copy | undefined> {
    const { caller } = this.#silo;
    if (this.#isOwn(nameOfGrain(type.name, key))) return this.serve(name, args);
    return caller.send(
      new Target(caller, type, key, undefined),
      unlisted(name, FREE),
      args,
      undefined,
    ) as Promise<never>;
  }

  // For the transactions that this object's grain calls.

  bar(target: Target, line: string, serial: number): Promise<Copy | undefined> {
    return this.#ask(target, BAR, [line, serial]);
  }

  forget(receipts: [target: Target, line: string][]): void {
    for (const [target, line] of receipts) this.#ask(target, FORGET, [line]).catch(() => {});
  }

  // For those of a client, where the ticket's id names the receipt.

  /** A receipt is deleted by the time in its name, so that must be near the present. */
  isUsable({ id, run }: Ticket): boolean {
    return run <= MOST_RUNS && Math.abs(this.#silo.platform.wallClock() - madeAt(id)) < RECEIPT_LIFE_MS / 2;
  }

  /** The result of whichever earlier run has committed. If there is none, none ever will. */
  async barEarlier({ id, run }: Ticket): Promise<Copy | undefined> {
    // From the first on, since a bar would replace the result of a run before it.
    for (let earlier = 1; earlier < run; earlier++) {
      const result = await this.serve(BAR, [id, earlier]);
      if (result) return result;
    }
    return undefined;
  }
}
