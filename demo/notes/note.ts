// A note is a Yjs document. Two copies of it that were edited apart, in two tabs or on two devices, merge
// into one that has the edits of both.

import { toHexString } from 'lib0/buffer';
import { digest } from 'lib0/hash/sha256';
import { encodeUtf8 } from 'lib0/string';
import * as Y from 'yjs';

/** A note as it is stored and sent. */
export interface Note {
  id: string;
  /** The whole document. */
  bytes: Uint8Array;
  editedAt: number;
}

export interface Writing {
  title: string;
  text: string;
}

export interface Content extends Writing {
  /** 0 for no reminder. */
  remindAt: number;
  isTrashed: boolean;
}

export const titleOf = (doc: Y.Doc) => doc.getText('title');
export const textOf = (doc: Y.Doc) => doc.getText('text');
export const settingsOf = (doc: Y.Doc) => doc.getMap<number | boolean>('settings');

export const contentOf = (doc: Y.Doc): Content => ({
  title: titleOf(doc).toString(),
  text: textOf(doc).toString(),
  remindAt: Number(settingsOf(doc).get('remindAt') ?? 0),
  isTrashed: Boolean(settingsOf(doc).get('isTrashed')),
});

export function decode(bytes?: Uint8Array): Y.Doc {
  // Nothing here uses the guid, and drawing a random one takes longer than reading the note.
  const doc = new Y.Doc({ guid: '' });
  if (bytes) Y.applyUpdate(doc, bytes);
  return doc;
}

/** Not `crypto.subtle`, which a page on plain HTTP lacks. */
export const hash = (text: string) => toHexString(digest(encodeUtf8(text))).slice(0, 32);

/**
 * Makes a note of plain text. The same text gives the same id and the same document on every device, so that
 * syncing them does not double it.
 */
export function noteOf(writing: Writing, editedAt: number): Note {
  // As the editor's fields would change them.
  const title = writing.title.replace(/[\r\n]/g, '');
  const text = writing.text.replace(/\r\n?/g, '\n');
  const id = hash(`${title}\n${text}`);
  const doc = decode();
  doc.clientID = Number.parseInt(id.slice(0, 8), 16);
  doc.transact(() => {
    titleOf(doc).insert(0, title);
    textOf(doc).insert(0, text);
  });
  return { id, bytes: Y.encodeStateAsUpdate(doc), editedAt };
}
