// A transaction may have changed any field of a grain, so it is undone by dropping the instance. The next one begins
// with a checkpoint, which was taken as the grain joined: that needs no load, and keeps what had not been saved before.
//
// A grain that has handed its changes to a root may be lost, or lose that root, while the commit is still on its way.
// The commit therefore checks the grain's mark, a small record which every load deletes. So a commit either lands
// before the grain's next load, or fails.

import type { Activation } from '../activation/activation.js';
import type { Luggage } from '../activation/keeper.js';
import type { SavedTimer } from '../activation/timers.js';
import { type Print, printOf, stateIn } from '../calls/print.js';
import { within } from '../platform/countdown.js';
import type { StorageKey } from '../storage/provider.js';
import { OWN } from '../storage/record-keys.js';
import type { GrainStore } from '../storage/store.js';

/** How long the next instance waits for the `onDeactivate` of the one that was dropped. */
const CLOSING_MS = 5000;

export const markKey = (grain: StorageKey): StorageKey => [OWN, `joined ${JSON.stringify(grain)}`];

/** Where a grain's checkpoint and mark are kept between its activations. */
export interface Heir {
  checkpoint: Checkpoint | undefined;
  /** The revision of the mark that the present activation has stored. */
  mark: string | undefined;
  /** Those that the present activation is still to be given. */
  timers: SavedTimer[];
}

function printIfPossible({ state, host }: Activation, earlier?: Print): Print | undefined {
  try {
    return printOf(state, host.codec, true, earlier);
  } catch {
    return undefined;
  }
}

export class Checkpoint {
  readonly #luggage: Luggage;
  readonly #print: Print | undefined;
  /** A read or a clear of the state begins another. */
  readonly #lineage: object;
  readonly #rowChanges: number | undefined;
  /** The transaction is known to have stored nothing, and nothing suggests that anyone else has. */
  #isSure = false;
  #wasLeaving = false;
  #closing: Promise<unknown> | undefined;

  /** For a persistent grain with no write under way. */
  constructor(activation: Activation) {
    this.#luggage = { ...activation.keeper.pack([]), state: undefined };
    this.#print = printIfPossible(activation);
    this.#lineage = activation.keeper.state.lineage;
    this.#rowChanges = activation.keeper.tables?.changeCount;
  }

  /** Of the stored record that the state came from. */
  get revision(): string | undefined {
    return this.#luggage.lineage.revision;
  }

  /** Whether the grain's state, rows or reminders have changed since. */
  differsFrom(activation: Activation): boolean {
    const { state, tables, reminders } = activation.keeper;
    const isSame = this.#print?.isExact && printIfPossible(activation, this.#print) === this.#print;
    if (!isSame || state.lineage !== this.#lineage) return true;
    return tables?.changeCount !== this.#rowChanges || reminders.hasUnsealed;
  }

  #stateFor({ host, sender }: Activation): unknown {
    return stateIn(this.#print as Print, host.codec, (type, key) => host.reference(type, key, sender));
  }

  /** Drops the activation. Its `onDeactivate` still runs, with a dead `ctx`, so that it can close what it had opened. */
  undo(activation: Activation, heir: Heir, isSure: boolean, error: unknown): void {
    const { instance, phase } = activation;
    const { mark } = heir;
    this.#luggage.timers = activation.timers.save();
    this.#isSure = isSure;
    this.#wasLeaving = phase === 'draining';
    if (this.#print?.isExact && activation.owesHook) activation.state = this.#stateFor(activation);
    activation.discard(error);
    this.#closing = new Promise((resolve) => resolve(instance?.onDeactivate?.('requested'))).catch(() => {});
    heir.checkpoint = this;
    heir.mark = isSure ? mark : undefined;
  }

  /** False if the grain must load its state after all. */
  async restore(activation: Activation, heir: Heir): Promise<boolean> {
    const { host, keeper, storage } = activation;
    const luggage = this.#luggage;
    const isWhole = this.#print?.isExact === true;
    let isCurrent = this.#isSure && isWhole;
    if (activation.owesHook) await within(host.platform.timers, CLOSING_MS, this.#closing as never, () => {});
    const check = async (store: GrainStore) => {
      await removeMark(activation, store);
      const { record, initial } = await keeper.state.load(store);
      const { epoch, clears } = keeper.changeSet.guards ?? {};
      const isUncleared = epoch === luggage.guards?.epoch && clears === luggage.guards?.clears;
      const isSame = record?.revision === this.revision && initial?.revision === luggage.lineage.initial;
      isCurrent = isWhole && isUncleared && isSame;
      luggage.guards = keeper.changeSet.guards;
    };
    if (!isCurrent) await storage.add(check);
    if (activation.isDisposed) return true;
    // A clear or an import has come meanwhile.
    if (heir.checkpoint !== this) return false;
    heir.checkpoint = undefined;
    heir.timers = luggage.timers;
    if (this.#wasLeaving) activation.leave('requested');
    if (isCurrent) await keeper.unpack({ ...luggage, state: this.#stateFor(activation) });
    return isCurrent;
  }
}

async function removeMark({ type, key, label, group }: Activation, { records }: GrainStore): Promise<void> {
  const mark = markKey([type.name, key]);
  const what = `The state of ${label}`;
  if (group.transactionLock) (group.transactionLock as unknown as Heir).mark = undefined;
  if (await records.read(mark, what))
    await records.commit({ checks: [], changes: [{ key: mark, record: undefined }] }, what);
}

export async function beforeLoad(activation: Activation): Promise<boolean> {
  const heir = activation.group.transactionLock as Heir | undefined;
  if (await heir?.checkpoint?.restore(activation, heir)) return true;
  await activation.storage.add((store) => removeMark(activation, store));
  return activation.isDisposed;
}
