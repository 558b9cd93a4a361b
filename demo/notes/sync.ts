import { type Connection, connect, type GrainRef, live } from 'grainmill/client';
import { Grain, type GrainOptions, oneWay } from 'grainmill/worker';
import { readCode, shelfKeyOf } from './code.js';
import { Notebook } from './notebook.js';
import type server from './server.js';
import { type Change, LONGEST_SENT, type Shelf } from './shelf.js';
import { messageOf } from './words.js';

const GATHER_MS = 50;
const RETRY_MS = 5_000;

type AnyShelf = GrainRef<Pick<Shelf, 'head' | 'changesAfter' | 'received' | 'receive'>>;

interface Link {
  connection: Connection<typeof server>;
  shelf: AnyShelf;
  /** The notebook's last change that the server has. */
  sent?: number;
  problem?: string;
}

const isOnline = ({ connection }: Link) => connection.status.current.value === 'connected';

/** Merges into one shelf what it lacks of another, but no note over `longest`. Gives the number of the last change. */
export async function copy(from: AnyShelf, to: AnyShelf, longest = Infinity): Promise<number> {
  const { id } = await from.head();
  for (;;) {
    const last = await to.received(id);
    const changes = await from.changesAfter(last);
    if (changes.length === 0) return last;
    const notes = changes.filter(({ bytes }) => bytes.length <= longest);
    await to.receive(id, notes, (changes.at(-1) as Change).number);
  }
}

/** Keeps the notebook and the server's shelf the same. It is persistent, so all tabs share its one connection. */
export class Sync extends Grain {
  static options: GrainOptions<Sync> = {
    autoSave: true,
    // Exchanges run one at a time, and a slow network holds up nothing else.
    methods: {
      turnOn: 'alwaysInterleave',
      turnOff: 'alwaysInterleave',
      status: 'alwaysInterleave',
      wake: 'alwaysInterleave',
    },
  };
  state = { code: '' };
  #notebook = this.ctx.grain(Notebook, 'mine');
  #link: Link | undefined;

  override onActivate(): void {
    this.#connect();
    this.ctx.signal.addEventListener('abort', () => this.#link?.connection.close());
  }

  turnOn(typed: string): void {
    this.state.code = readCode(typed);
    this.#connect();
  }

  turnOff(): void {
    this.state.code = '';
    this.#connect();
  }

  /** As a live value, this also follows the notebook. */
  async status() {
    const [{ changes }, tooLong] = await Promise.all([this.#notebook.head(), this.#notebook.tooLong()]);
    const link = this.#link;
    return (
      link && {
        code: this.state.code,
        isOnline: isOnline(link),
        isSynced: link.sent === changes,
        problem: link.problem,
        tooLong,
      }
    );
  }

  /** One of the shelves has changed, or the connection has. */
  wake(): void {
    if (this.#link) this.ctx.setTimer('exchange', { dueMs: GATHER_MS });
  }

  async exchange(): Promise<void> {
    const link = this.#link;
    if (!link || !isOnline(link)) return;
    try {
      await copy(link.shelf, this.#notebook);
      link.sent = await copy(this.#notebook, link.shelf, LONGEST_SENT);
      link.problem = undefined;
    } catch (error) {
      link.problem = messageOf(error);
      if (link === this.#link) this.ctx.setTimer('exchange', { dueMs: RETRY_MS });
    }
  }

  #connect(): void {
    this.#link?.connection.close();
    this.#link = undefined;
    const { code } = this.state;
    if (!code || !this.ctx.config.syncUrl) return;
    const connection = connect<typeof server>({ url: this.ctx.config.syncUrl, token: () => code });
    const shelf = connection.grain('Shelf', shelfKeyOf(code));
    this.#link = { connection, shelf };
    const self = oneWay(this.ctx.self<Sync>());
    connection.status.subscribe(() => self.wake());
    live(shelf)
      .head()
      .subscribe(() => self.wake());
  }
}
