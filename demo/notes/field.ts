import { simpleDiffStringWithCursor } from 'lib0/diff';
import type * as Y from 'yjs';

/** Keeps a field and a text of the document the same, until the returned function is called. */
export function bindField(field: HTMLInputElement | HTMLTextAreaElement, text: Y.Text): () => void {
  function takeInput() {
    const before = text.toString();
    // What was typed ends at the caret. That tells which "a" is the new one in "aa".
    const start = (field.selectionEnd ?? 0) - Math.max(0, field.value.length - before.length);
    const { index, remove, insert } = simpleDiffStringWithCursor(before, field.value, start);
    text.doc?.transact(() => {
      text.delete(index, remove);
      text.insert(index, insert);
    }, field);
  }

  // Piece by piece, so that the browser keeps the caret and the selection with their text.
  function showChange(event: Y.YTextEvent) {
    if (event.transaction.origin === field) return;
    let at = 0;
    for (const { retain = 0, insert = '', delete: removed = 0 } of event.delta) {
      if (!retain) field.setRangeText(String(insert), at, at + removed, 'preserve');
      at += retain + String(insert).length;
    }
  }

  field.setRangeText(text.toString(), 0, field.value.length, 'start');
  field.addEventListener('input', takeInput);
  text.observe(showChange);
  return () => {
    field.removeEventListener('input', takeInput);
    text.unobserve(showChange);
  };
}
