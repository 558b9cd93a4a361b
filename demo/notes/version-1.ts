// What the first version of this app left in browsers and in backups. A new app needs none of this.

import { parse } from 'devalue';
import { Grain, type GrainOptions } from 'grainmill/worker';
import * as Y from 'yjs';
import { decode, type Note, noteOf, settingsOf } from './note.js';

interface OldState {
  title: string;
  text: string;
  /** 0 while the note does not exist. */
  editedAt: number;
  remindAt: number;
}

function convert(id: string, { title, text, editedAt, remindAt }: OldState): Note {
  const doc = decode(noteOf({ title, text }, editedAt).bytes);
  if (remindAt) settingsOf(doc).set('remindAt', remindAt);
  return { id, bytes: Y.encodeStateAsUpdate(doc), editedAt };
}

/** Each note was a grain. */
export class OldNote extends Grain {
  static options: GrainOptions<OldNote> = { autoSave: true, idleTimeoutMs: 1_000 };
  state: OldState = { title: '', text: '', editedAt: 0, remindAt: 0 };

  async takeOut(): Promise<Note | undefined> {
    if (!this.state.editedAt) return;
    const note = convert(this.ctx.key, this.state);
    await this.ctx.clearReminder('ring');
    await this.ctx.clearState();
    return note;
  }

  /** Its reminder may tick before the note has been moved. */
  ring(): void {}
}

export function readOldLine(line: string): Note {
  const { key, state } = parse(line) as { key: string; state: OldState };
  return convert(key, state);
}

/** Its search index had a copy of all the text, in files. A tab that still has them open leaves them for the next start. */
export async function removeOldIndex(): Promise<void> {
  try {
    const root = await navigator.storage.getDirectory();
    await root.removeEntry('.grainmill-notes-index', { recursive: true });
  } catch {}
}
