import { Grain, type GrainOptions } from 'grainmill/worker';
import { createEncoder, toUint8Array, writeUint8Array } from 'lib0/encoding';
import { uuidv4 } from 'lib0/random';
import * as Y from 'yjs';
import { decode, type Note } from './note.js';

/** A row holds at most 1 MB, so a long note takes several. */
const PART_BYTES = 500_000;
const PAGE_NOTES = 200;
/** A call to the server holds 4 MiB, and a page may have one more part than its last note. */
export const LONGEST_SENT = 3_000_000;

export interface Change extends Note {
  number: number;
}

/** Notes, in the order of their last change. The browser has one, and the server has one for each secret code. */
export class Shelf extends Grain {
  static options: GrainOptions<Shelf> = {
    autoSave: true,
    methods: {
      receive: 'transaction',
      head: 'readOnly',
      read: 'readOnly',
      changesAfter: 'readOnly',
      received: 'readOnly',
    },
  };
  state = { id: uuidv4(), changes: 0, received: new Map<string, number>() };
  #stamps = this.ctx.table<{ number: number; editedAt: number }>('stamps', {
    indexes: { byNumber: 'number' },
  });
  /** By the number of the change and not by id, so that an import adds to the table's end, and rewrites none of it. */
  #parts = this.ctx.table<Uint8Array>('parts');

  head(): { id: string; changes: number } {
    return { id: this.state.id, changes: this.state.changes };
  }

  async read(id: string): Promise<Uint8Array | undefined> {
    const stamp = await this.#stamps.get(id);
    return stamp && this.#join(stamp.number);
  }

  /** The next few notes that have changed, or none. */
  async changesAfter(number: number): Promise<Change[]> {
    const changes: Change[] = [];
    let size = 0;
    for (const [id, stamp] of await this.#stamps.list({
      index: 'byNumber',
      from: number + 1,
      limit: PAGE_NOTES,
    })) {
      const bytes = await this.#join(stamp.number);
      changes.push({ id: id as string, bytes, ...stamp });
      size += bytes.length;
      if (size > PART_BYTES) break;
    }
    return changes;
  }

  /** The number of the last change that has come from that shelf. */
  received(shelfId: string): number {
    return this.state.received.get(shelfId) ?? 0;
  }

  async receive(shelfId: string, notes: Note[], last: number): Promise<void> {
    for (const note of notes) await this.merge(note);
    this.state.received.set(shelfId, last);
  }

  /** Gives the merged document, unless the note brought nothing new. */
  protected async merge({
    id,
    bytes,
    editedAt,
  }: Note): Promise<{ doc: Y.Doc; editedAt: number; size: number } | undefined> {
    const stamp = await this.#stamps.get(id);
    const stored = stamp && (await this.#join(stamp.number));
    const doc = decode(stored);
    let isChanged = !stored;
    if (stored) doc.once('update', () => (isChanged = true));
    Y.applyUpdate(doc, bytes);
    if (!isChanged) return;

    if (stamp && stored)
      for (let at = 0; at < stored.length; at += PART_BYTES) this.#parts.delete([stamp.number, at]);
    const number = ++this.state.changes;
    const merged = Y.encodeStateAsUpdate(doc);
    for (let at = 0; at < merged.length; at += PART_BYTES)
      this.#parts.put([number, at], merged.slice(at, at + PART_BYTES));
    editedAt = Math.max(editedAt, stamp?.editedAt ?? 0);
    this.#stamps.put(id, { number, editedAt });
    return { doc, editedAt, size: merged.length };
  }

  async #join(number: number): Promise<Uint8Array> {
    const bytes = createEncoder();
    for (const [, part] of await this.#parts.list({ prefix: [number] })) writeUint8Array(bytes, part);
    return toUint8Array(bytes);
  }
}

/** Every note of a shelf. One that changes meanwhile comes again. */
export async function* notesOf(shelf: Pick<Shelf, 'changesAfter'>): AsyncIterable<Note> {
  for (let page = await shelf.changesAfter(0); page.length > 0; ) {
    yield* page;
    page = await shelf.changesAfter((page.at(-1) as Change).number);
  }
}
