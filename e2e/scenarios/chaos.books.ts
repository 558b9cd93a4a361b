import { ACCOUNTS } from './chaos.witness.js';

/** What the page knows of the accounts. It keeps one round's entries, and of earlier ones only the sums. */
export class Books {
  #entries = new Map();
  #balances = new Array(ACCOUNTS).fill(0);
  #lastId = 0;

  /** Its `fate` stays 'unknown' unless it becomes 'acknowledged' or 'refused'. */
  open(account, sender, amount) {
    const entry = { id: ++this.#lastId, account, sender, amount, fate: 'unknown' };
    this.#entries.set(entry.id, entry);
    return entry;
  }

  /** Ends the round, and returns what is wrong with the accounts' statements. */
  close(statements) {
    const faults = [];
    statements.forEach(({ balance, journal }, account) => {
      const latest = new Map();
      for (const id of journal) {
        const entry = this.#entries.get(id);
        if (entry?.account !== account) {
          faults.push(`Account/${account} stored entry ${id} twice, or was never sent it.`);
          continue;
        }
        if (entry.fate === 'refused') faults.push(`Account/${account} stored the refused entry ${id}.`);
        if (latest.get(entry.sender) > id) faults.push(`Account/${account} stored entry ${id} out of order.`);
        latest.set(entry.sender, id);
        this.#balances[account] += entry.amount;
        this.#entries.delete(id);
      }
      if (balance !== this.#balances[account])
        faults.push(`Account/${account} holds ${balance}, and its entries make ${this.#balances[account]}.`);
    });
    for (const { id, account, fate } of this.#entries.values())
      if (fate === 'acknowledged') faults.push(`Account/${account} lost the acknowledged entry ${id}.`);
    this.#entries.clear();
    return faults;
  }
}
