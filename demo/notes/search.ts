import { Grain, type GrainOptions } from 'grainmill/worker';
import { type Found, FullText } from './full-text.js';
import { Note } from './note.js';

const BATCH = 100;
const RETRY_MS = 1_000;

export interface SearchState {
  /** The database that is true for every note that is not stale. An erase or a restore blanks it. */
  file: string;
  /** Notes to be read again, each with the number of its latest mark. */
  stale: Map<string, number>;
  marks: number;
}

export interface Status {
  tab: string;
  isOnDisk: boolean;
  notes: number;
  stale: number;
  due: { id: string; title: string }[];
}

/** The notes are the truth. This is a copy of them that can be searched, and made again at any time. */
export class Search extends Grain {
  static options: GrainOptions<Search> = {
    scope: 'origin',
    autoSave: true,
    // `catchUp` waits for notes, which may be waiting for `markStale`.
    reentrant: true,
    methods: { find: 'readOnly', status: 'readOnly' },
  };
  state: SearchState = { file: '', stale: new Map(), marks: 0 };
  #index!: FullText;
  #isCatchingUp = false;

  override async onActivate(): Promise<void> {
    this.#index = await FullText.open(this.state.file);
    if (this.#index.file !== this.state.file) {
      for await (const id of this.ctx.storedKeys(Note)) this.state.stale.set(id, 0);
      this.state.file = this.#index.file;
      await this.ctx.writeState();
    }
    this.#catchUpIn(0);
  }

  override onDeactivate(): void {
    this.#index.close();
  }

  find(query: string): Found {
    return this.#readable().find(query);
  }

  status(): Status {
    return { tab: this.ctx.config.tab, stale: this.state.stale.size, ...this.#readable().summary() };
  }

  /** Gives the database that has been told. */
  markStale(id: string, alreadyTold?: string): string {
    if (alreadyTold !== this.state.file) this.state.stale.set(id, ++this.state.marks);
    this.#catchUpIn(0);
    return this.state.file;
  }

  async catchUp(): Promise<void> {
    const { stale } = this.state;
    const batch = [...stale].slice(0, BATCH);
    try {
      // A read waits behind the change that marked the note, and its reply until that change is saved.
      const reads = await Promise.allSettled(batch.map(([id]) => this.ctx.grain(Note, id).read()));
      this.#index.update(
        batch.flatMap(([id], at) =>
          reads[at]?.status === 'fulfilled' ? [{ id, note: reads[at].value }] : [],
        ),
      );
      for (const [at, [id, mark]] of batch.entries()) {
        if (stale.get(id) !== mark) continue;
        stale.delete(id);
        // To the back, so that a note that cannot be read holds up no other.
        if (reads[at]?.status === 'rejected') stale.set(id, mark);
      }
      this.#isCatchingUp = false;
      this.#catchUpIn(reads.some(({ status }) => status === 'fulfilled') ? 0 : RETRY_MS);
    } catch (error) {
      // The database has failed, so the next activation makes another.
      this.state.file = '';
      this.ctx.requestDeactivation();
      throw error;
    }
  }

  #readable(): FullText {
    if (this.#index.isOpen) return this.#index;
    this.ctx.requestDeactivation();
    throw new Error('The index has lost its files, and is being opened again.');
  }

  #catchUpIn(dueMs: number): void {
    if (this.#isCatchingUp || this.state.stale.size === 0) return;
    this.#isCatchingUp = true;
    this.ctx.setTimer('catchUp', { dueMs });
  }
}
