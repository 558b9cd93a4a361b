import { simpleDiffStringWithCursor } from 'lib0/diff';
import * as Y from 'yjs';

const TYPED = Symbol('typed');
const histories = new WeakMap<Y.Text, Y.UndoManager>();

/** What was typed in this page. The browser's own history ends at each change that comes from elsewhere. */
function historyOf(text: Y.Text): Y.UndoManager {
  const history = histories.get(text) ?? new Y.UndoManager(text, { trackedOrigins: new Set([TYPED]) });
  histories.set(text, history);
  return history;
}

/** With nothing in its own history, the browser sends no `beforeinput` for these keys. */
function commandOf({ ctrlKey, metaKey, altKey, shiftKey, keyCode }: KeyboardEvent): string | undefined {
  // Unlike `key`, this is a Latin letter on a Cyrillic or Greek keyboard too.
  const letter = altKey ? '' : String.fromCharCode(keyCode);
  if (letter === 'Z' && (ctrlKey || metaKey)) return shiftKey ? 'historyRedo' : 'historyUndo';
  return letter === 'Y' && ctrlKey ? 'historyRedo' : undefined;
}

/** Keeps a field and a text of the document the same, until the returned function is called. */
export function bindField(field: HTMLInputElement | HTMLTextAreaElement, text: Y.Text): () => void {
  const history = historyOf(text);

  function takeInput() {
    const before = text.toString();
    // What was typed ends at the caret. That tells which "a" is the new one in "aa".
    const start = (field.selectionEnd ?? 0) - Math.max(0, field.value.length - before.length);
    const { index, remove, insert } = simpleDiffStringWithCursor(before, field.value, start);
    text.doc?.transact(() => {
      text.delete(index, remove);
      text.insert(index, insert);
    }, TYPED);
  }

  function takeCommand(event: Event) {
    const command = event instanceof KeyboardEvent ? commandOf(event) : (event as InputEvent).inputType;
    if (command === 'historyUndo') history.undo();
    else if (command === 'historyRedo') history.redo();
    else return;
    event.preventDefault();
  }

  // Piece by piece, so that the browser keeps the caret and the selection with their text.
  function showChange(event: Y.YTextEvent) {
    const { origin } = event.transaction;
    if (origin === TYPED) return;
    const caret = origin === history ? 'end' : 'preserve';
    let at = 0;
    for (const { retain = 0, insert = '', delete: removed = 0 } of event.delta) {
      if (!retain) field.setRangeText(String(insert), at, at + removed, caret);
      at += retain + String(insert).length;
    }
  }

  field.setRangeText(text.toString(), 0, field.value.length, 'start');
  const bound = new AbortController();
  for (const type of ['input', 'compositionend']) field.addEventListener(type, takeInput, bound);
  for (const type of ['keydown', 'beforeinput']) field.addEventListener(type, takeCommand, bound);
  text.observe(showChange);
  return () => {
    bound.abort();
    text.unobserve(showChange);
  };
}
