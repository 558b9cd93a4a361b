import { Grain, type GrainOptions, oneWay } from 'grainmill/worker';
import { Search } from './search.js';

export interface NoteState {
  title: string;
  text: string;
  /** It rises with each edit, and is 0 while the note does not exist. */
  editedAt: number;
  /** 0 for no reminder. */
  remindAt: number;
  isDue: boolean;
}

export class Note extends Grain {
  static options: GrainOptions<Note> = {
    scope: 'origin',
    autoSave: true,
    methods: { read: 'readOnly' },
    // An active origin grain holds a lock, and an import activates thousands.
    idleTimeoutMs: 3_000,
  };
  state: NoteState = { title: '', text: '', editedAt: 0, remindAt: 0, isDue: false };

  read(): NoteState | undefined {
    return this.state.editedAt ? this.state : undefined;
  }

  async create(title: string, text: string): Promise<void> {
    const toldFile = await this.#tellSearch();
    Object.assign(this.state, { title, text, editedAt: Date.now() });
    await this.ctx.writeState();
    // A restore meanwhile drops the mark, and may list the stored notes before this is among them.
    oneWay(this.ctx.grain(Search, 'all')).markStale(this.ctx.key, toldFile);
  }

  /** Gives the new `editedAt`. */
  async edit(field: 'title' | 'text', value: string): Promise<number> {
    this.#mustExist();
    await this.#tellSearch();
    this.state[field] = value;
    this.state.editedAt = Math.max(Date.now(), this.state.editedAt + 1);
    return this.state.editedAt;
  }

  async remindIn(dueMs: number): Promise<void> {
    this.#mustExist();
    await this.#tellSearch();
    await this.ctx.setReminder('ring', { dueMs });
    Object.assign(this.state, { remindAt: Date.now() + dueMs, isDue: false });
  }

  async ring(): Promise<void> {
    if (!this.state.remindAt) return;
    await this.#tellSearch();
    this.state.isDue = true;
  }

  async dismiss(): Promise<void> {
    this.#mustExist();
    await this.#tellSearch();
    await this.ctx.clearReminder('ring');
    Object.assign(this.state, { remindAt: 0, isDue: false });
  }

  async remove(): Promise<void> {
    await this.#tellSearch();
    await this.ctx.clearReminder('ring');
    await this.ctx.clearState();
  }

  #mustExist(): void {
    if (!this.state.editedAt) throw new Error('This note has been deleted. Make a new one.');
  }

  // Before a change, never after: a crash between the two then costs one needless read, not a wrong index.
  #tellSearch(): Promise<string> {
    return this.ctx.grain(Search, 'all').markStale(this.ctx.key);
  }
}
