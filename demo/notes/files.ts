import { fromBase64, toBase64 } from '@exodus/bytes/base64.js';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { Grain } from 'grainmill/worker';
import { decode, type Note, noteOf } from './note.js';
import { Notebook } from './notebook.js';
import { notesOf } from './shelf.js';
import { OldNote, readOldLine, removeOldIndex } from './version-1.js';
import { messageOf } from './words.js';

const LARGEST_FILE = 2_000_000;
const BATCH = 500;
const UTF8 = new TextDecoder('utf-8', { fatal: true });
const FIRST_LINE = 'grainmill notes 2';
const LAST_LINE = 'end';

/** Not a File, which Node 20 copies without its name, so that the unit tests can import too. */
interface Picked {
  name: string;
  blob: Blob;
}

/** Gives a few more files, or none at the end. */
type Picker = () => Picked[] | Promise<Picked[]>;

/** UTF-8, or else UTF-16 with its mark, or else a guess: what Windows saves in the West. */
async function readText(blob: Blob): Promise<{ text: string; isGuess: boolean }> {
  const bytes = new Uint8Array(await blob.arrayBuffer());
  try {
    return { text: UTF8.decode(bytes), isGuess: false };
  } catch {
    return { text: legacyHookDecode(bytes, 'windows-1252'), isGuess: !getBOMEncoding(bytes) };
  }
}

async function readFile({ name, blob }: Picked): Promise<{ note?: Note; remark?: string }> {
  try {
    if (blob.size > LARGEST_FILE) throw new Error('It is over 2 MB.');
    const { text, isGuess } = await readText(blob);
    // biome-ignore lint/suspicious/noControlCharactersInRegex: no text has these
    if (/[\0-\x06]/.test(text)) throw new Error('It is not plain text. Save it as UTF-8 text.');
    const note = noteOf({ title: name.replace(/\.(txt|text|md|markdown)$/i, ''), text }, Date.now());
    if (!isGuess) return { note };
    return { note, remark: `${name}: read as Windows-1252. If its letters are wrong, save it as UTF-8.` };
  } catch (error) {
    return { remark: `${name}: left out. ${messageOf(error)}` };
  }
}

async function readBatch(next: Picker) {
  const reading = [];
  while (reading.length < BATCH) {
    const files = await next();
    if (files.length === 0) break;
    reading.push(...files.map(readFile));
  }
  return Promise.all(reading);
}

function readLine(line: string): Note {
  const { id, bytes, editedAt } = JSON.parse(line);
  return { id, bytes: fromBase64(bytes), editedAt };
}

const READERS = new Map([
  [FIRST_LINE, readLine],
  ['grainmill notes 1', readOldLine],
]);

function readBackup(text: string): Note[] {
  const [first = '', ...lines] = text.trim().split(/\s*[\r\n]\s*/);
  const read = READERS.get(first);
  if (!read || lines.pop() !== LAST_LINE)
    throw new Error('Nothing was restored: this is not a whole backup. Choose a file that Back up made.');
  return lines.map((line, at) => {
    try {
      const note = read(line);
      decode(note.bytes);
      if (typeof note.id === 'string' && Number.isFinite(note.editedAt)) return note;
    } catch {}
    throw new Error(`Nothing was restored: note ${at + 1} of the backup is damaged. Choose another backup.`);
  });
}

/** The long jobs. Each is one request, so an erase in any tab fails all the calls that it has yet to make. */
export class Files extends Grain {
  #notebook = this.ctx.grain(Notebook, 'mine');

  async import(next: Picker) {
    const outcome = { added: 0, known: 0, refused: 0, remarks: [] as string[] };
    for (let read = await readBatch(next); read.length > 0; ) {
      const notes = read.flatMap(({ note }) => note ?? []);
      const [added, readMeanwhile] = await Promise.all([this.#notebook.add(notes), readBatch(next)]);
      outcome.added += added;
      outcome.known += notes.length - added;
      outcome.refused += read.length - notes.length;
      outcome.remarks.push(...read.flatMap(({ remark }) => remark ?? []));
      read = readMeanwhile;
    }
    return outcome;
  }

  /** One line for each note. It does not hold the secret code. */
  async backUp(): Promise<Blob> {
    const lines = new Map<string, string>();
    for await (const { id, bytes, editedAt } of notesOf(this.#notebook))
      lines.set(id, `${JSON.stringify({ id, editedAt, bytes: toBase64(bytes) })}\n`);
    return new Blob([`${FIRST_LINE}\n`, ...lines.values(), LAST_LINE]);
  }

  async restore(backup: Blob) {
    const notes = readBackup((await readText(backup)).text);
    const outcome = { added: 0, copied: 0 };
    for (let at = 0; at < notes.length; at += BATCH) {
      const { added, copied } = await this.#notebook.restore(notes.slice(at, at + BATCH));
      outcome.added += added;
      outcome.copied += copied;
    }
    return outcome;
  }

  async upgrade(): Promise<void> {
    const ids: string[] = [];
    for await (const id of this.ctx.storedKeys(OldNote)) ids.push(id);
    while (ids.length > 0) await this.#notebook.adopt(ids.splice(0, BATCH));
    await removeOldIndex();
  }
}
