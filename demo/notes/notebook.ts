import { type GrainOptions, oneWay } from 'grainmill/worker';
import { type Content, contentOf, decode, hash, type Note, noteOf } from './note.js';
import { type Excerpt, excerptOf, searchable, wordsOf } from './search.js';
import { LONGEST_SENT, notesOf, Shelf } from './shelf.js';
import { Sync } from './sync.js';
import { OldNote } from './version-1.js';

export type Place = 'list' | 'trash';

interface Summary {
  title: string;
  excerpt: Excerpt;
  editedAt: number;
  /** None for a note that was deleted for good. */
  place: Place | undefined;
  remindAt: number | undefined;
  /** To be sent to the server. An index takes no boolean. */
  isTooLong?: 1;
}

type Searchable = Summary & { id: string; text: string; folded: string };

function summaryOf({ title, text, remindAt, isTrashed }: Content, editedAt: number): Summary {
  const place = !isTrashed ? 'list' : title || text ? 'trash' : undefined;
  return {
    title: title.slice(0, 200),
    excerpt: excerptOf(text),
    editedAt,
    place,
    remindAt: (!isTrashed && remindAt) || undefined,
  };
}

const searchableOf = (id: string, content: Content, editedAt: number): Searchable => ({
  ...summaryOf(content, editedAt),
  id,
  text: content.text,
  folded: searchable(content),
});

/** The shelf of this browser, with what the page needs: a sorted list, search and reminders. */
export class Notebook extends Shelf {
  static override options: GrainOptions<Notebook> = {
    methods: {
      // A transaction takes effect once, even if the tab that hosts this grain is closed in the middle of it.
      save: 'transaction',
      add: 'transaction',
      restore: 'transaction',
      adopt: 'transaction',
      find: 'readOnly',
      due: 'readOnly',
      tooLong: 'readOnly',
    },
  };
  #summaries = this.ctx.table<Summary>('summaries', {
    indexes: { byPlace: ['place', 'editedAt'], byReminder: 'remindAt', byTooLong: 'isTooLong' },
  });
  /** All the text, in memory from the first search on. */
  #searchables: Promise<Map<string, Searchable>> | undefined;

  async save(id: string, bytes: Uint8Array): Promise<void> {
    await this.merge({ id, bytes, editedAt: Date.now() });
  }

  /** For notes from `noteOf`. Leaves out those that are here, edited since or not, and gives how many it added. */
  async add(notes: Note[]): Promise<number> {
    let added = 0;
    for (const note of notes) {
      let id = note.id;
      let here = await this.#summaries.get(id);
      // A note that was deleted comes back under another id.
      while (here && here.place !== 'list') {
        id = hash(id);
        here = await this.#summaries.get(id);
      }
      if (!here && (await this.merge({ ...note, id }))) added++;
    }
    return added;
  }

  /** Changes no note that is here. One that differs gets the older text beside it, as a copy. */
  async restore(notes: Note[]): Promise<{ added: number; copied: number }> {
    const counts = { added: 0, copied: 0 };
    for (const note of notes) {
      const stored = await this.read(note.id);
      if (!stored) await this.merge(note);
      const { title, text, isTrashed } = contentOf(decode(note.bytes));
      if (isTrashed) continue;
      const here = stored && contentOf(decode(stored));
      if (!here) counts.added++;
      else if (here.isTrashed || here.title !== title || here.text !== text)
        counts.copied += await this.add([noteOf({ title: `${title} (restored)`, text }, note.editedAt)]);
    }
    return counts;
  }

  /** Moves notes here from the first version's grains. No crash can leave one in both places, or in neither. */
  async adopt(ids: string[]): Promise<void> {
    const notes = await Promise.all(ids.map((id) => this.ctx.grain(OldNote, id).takeOut()));
    await this.restore(notes.filter((note) => note !== undefined));
  }

  /** The newest notes that have each word of the query. */
  async find(place: Place, query: string, limit: number) {
    const words = wordsOf(query);
    if (words.length === 0) {
      const range = { index: 'byPlace', prefix: [place] };
      const rows = await this.#summaries.list({ ...range, reverse: true, limit });
      const hits = rows.map(([id, { title, excerpt }]) => ({ id: id as string, title, excerpt }));
      return { count: await this.#summaries.count(range), hits };
    }
    this.#searchables ??= this.#readAll();
    const found = [...(await this.#searchables).values()]
      .filter((note) => note.place === place && words.every((word) => note.folded.includes(word)))
      .sort((a, b) => b.editedAt - a.editedAt);
    const hits = found
      .slice(0, limit)
      .map(({ id, title, text }) => ({ id, title, excerpt: excerptOf(text, words) }));
    return { count: found.length, hits };
  }

  async due(): Promise<{ id: string; title: string }[]> {
    const rows = await this.#summaries.list({ index: 'byReminder', below: Date.now() + 1 });
    return rows.map(([id, { title }]) => ({ id: id as string, title }));
  }

  /** The title of a note that sync leaves out, if there is one. */
  async tooLong(): Promise<string | undefined> {
    const [first] = await this.#summaries.list({ index: 'byTooLong', limit: 1 });
    return first && (first[1].title || 'Untitled');
  }

  /** Sets the reminder for the next note that comes due. Its tick also makes the live value of `due` run again. */
  async ring(): Promise<void> {
    const now = Date.now();
    const [next] = await this.#summaries.list({ index: 'byReminder', from: now + 1, limit: 1 });
    if (next?.[1].remindAt) await this.ctx.setReminder('ring', { dueMs: next[1].remindAt - now });
  }

  protected override async merge(note: Note) {
    const merged = await super.merge(note);
    if (!merged) return;
    const content = contentOf(merged.doc);
    const summary = summaryOf(content, merged.editedAt);
    if (merged.size > LONGEST_SENT) summary.isTooLong = 1;
    this.#summaries.put(note.id, summary);
    (await this.#searchables)?.set(note.id, searchableOf(note.id, content, merged.editedAt));
    if (content.remindAt) await this.ring();
    oneWay(this.ctx.grain(Sync, 'mine')).wake();
    return merged;
  }

  async #readAll(): Promise<Map<string, Searchable>> {
    const all = new Map<string, Searchable>();
    for await (const { id, bytes, editedAt } of notesOf(this))
      all.set(id, searchableOf(id, contentOf(decode(bytes)), editedAt));
    return all;
  }
}
