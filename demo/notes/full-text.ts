import { type OpenDatabase, openDatabase } from './database.js';
import type { NoteState } from './note.js';

const SHOWN = 50;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS notes (row INTEGER PRIMARY KEY, id TEXT UNIQUE, editedAt REAL, isDue INTEGER);
  CREATE INDEX IF NOT EXISTS newest ON notes (editedAt);
  CREATE INDEX IF NOT EXISTS due ON notes (isDue) WHERE isDue;
  CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (title, text, prefix = '1 2');`;
const NEWEST = `
  SELECT id, title, substr(text, 1, 120) AS excerpt FROM notes CROSS JOIN words ON words.rowid = row
  ORDER BY editedAt DESC LIMIT ${SHOWN}`;
const BEST = `
  SELECT id, title, snippet(words, 1, char(1), char(1), '…', 16) AS excerpt
  FROM words CROSS JOIN notes ON words.rowid = row WHERE words MATCH ? ORDER BY rank LIMIT ${SHOWN}`;
const DUE = 'SELECT id, title FROM notes CROSS JOIN words ON words.rowid = row WHERE isDue';

export interface Found {
  count: number;
  /** In an excerpt, U+0001 stands on both sides of each match. */
  hits: { id: string; title: string; excerpt: string }[];
}

/** All the SQL. */
export class FullText {
  readonly #opened: OpenDatabase;

  /** Opens `file` if it is there and sound, and otherwise an empty database under a new name. */
  static async open(file: string): Promise<FullText> {
    return new FullText(await openDatabase(file, SCHEMA));
  }

  constructor(opened: OpenDatabase) {
    this.#opened = opened;
  }

  get file(): string {
    return this.#opened.file;
  }

  /** False once another worker has asked for the files. */
  get isOpen(): boolean {
    return this.#opened.db.isOpen();
  }

  update(changes: { id: string; note: NoteState | undefined }[]): void {
    this.#opened.db.transaction((db) => {
      for (const { id, note } of changes) {
        const old = db.selectValue('DELETE FROM notes WHERE id = ? RETURNING row', [id]);
        if (old) db.exec('DELETE FROM words WHERE rowid = ?', { bind: [old] });
        if (!note) continue;
        db.exec('INSERT INTO notes VALUES (NULL, ?, ?, ?)', { bind: [id, note.editedAt, note.isDue] });
        db.exec('INSERT INTO words (rowid, title, text) VALUES (last_insert_rowid(), ?, ?)', {
          bind: [note.title, note.text],
        });
      }
    });
  }

  /** Notes in which each word of the query begins a word. A blank query gives the newest. */
  find(query: string): Found {
    if (!query.trim()) return { count: this.#count('notes'), hits: this.#rows(NEWEST) };
    // Only letters and digits go on, and in quotes, so nothing typed is read as FTS5's query language.
    const match = query
      .match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}]*/gu)
      ?.map((word) => `"${word}"*`)
      .join(' ');
    if (!match) return { count: 0, hits: [] };
    return { count: this.#count('words WHERE words MATCH ?', [match]), hits: this.#rows(BEST, [match]) };
  }

  summary() {
    const due = this.#rows<{ id: string; title: string }>(DUE);
    return { isOnDisk: this.#opened.isOnDisk, notes: this.#count('notes'), due };
  }

  close(): void {
    this.#opened.close();
  }

  #count(from: string, bind?: string[]): number {
    return Number(this.#opened.db.selectValue(`SELECT count(*) FROM ${from}`, bind));
  }

  #rows<Row>(sql: string, bind?: string[]): Row[] {
    return this.#opened.db.selectObjects(sql, bind).map((row) => ({ ...row }) as Row);
  }
}
