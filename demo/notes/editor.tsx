import { type GrainRef, live } from 'grainmill';
import { useLive } from 'grainmill/react';
import { useCallback, useEffect, useLayoutEffect, useRef, useState, useSyncExternalStore } from 'react';
import * as Y from 'yjs';
import { bindField } from './field.js';
import { settingsOf, textOf, titleOf } from './note.js';
import type { Notebook } from './notebook.js';
import { messageOf } from './words.js';

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: 'short', timeStyle: 'short' });
const DELAYS = { '10 s': 10_000, '1 hour': 3_600_000, '1 day': 86_400_000 };

function useSetting(doc: Y.Doc, name: string) {
  const settings = settingsOf(doc);
  const subscribe = useCallback(
    (listener: () => void) => {
      settings.observe(listener);
      return () => settings.unobserve(listener);
    },
    [settings],
  );
  const value = useSyncExternalStore(subscribe, () => settings.get(name));
  return [value, (next: number | boolean) => settings.set(name, next)] as const;
}

function useField<Field extends HTMLInputElement | HTMLTextAreaElement>(text: Y.Text) {
  const field = useRef<Field>(null);
  useLayoutEffect(() => bindField(field.current as Field, text), [text]);
  return field;
}

interface Props {
  notebook: GrainRef<Notebook>;
  /** A new object each time that the note is chosen. */
  open: { id: string; isNew?: boolean };
  doc: Y.Doc;
  onClose(): void;
}

export function Editor({ notebook, open, doc, onClose }: Props) {
  const stored = useLive(live(notebook).read(open.id));
  // A change to a field in which an input method is composing a word would leave that word there twice.
  const [isComposing, setComposing] = useState(false);
  useEffect(() => {
    if (stored.value && !isComposing) Y.applyUpdate(doc, stored.value);
  }, [doc, stored.value, isComposing]);

  const title = useField<HTMLInputElement>(titleOf(doc));
  const text = useField<HTMLTextAreaElement>(textOf(doc));
  useLayoutEffect(() => (open.isNew ? title : text).current?.focus(), [open, title, text]);
  const [remindAt, setRemindAt] = useSetting(doc, 'remindAt');
  const [isTrashed, setTrashed] = useSetting(doc, 'isTrashed');

  function destroy() {
    if (!confirm('Delete this note for good, on every device that syncs? There is no undo.')) return;
    doc.transact(() => {
      for (const part of [titleOf(doc), textOf(doc)]) part.delete(0, part.length);
    });
    onClose();
  }

  return (
    <section
      className="pane editor"
      aria-label="Note"
      onCompositionStart={() => setComposing(true)}
      onCompositionEnd={() => setComposing(false)}
    >
      <div className="row">
        <button type="button" onClick={onClose}>
          ← All notes
        </button>
        <button
          type="button"
          className="danger"
          disabled={Boolean(isTrashed)}
          onClick={() => setTrashed(true)}
        >
          Delete
        </button>
      </div>
      {isTrashed && (
        <div className="row notice">
          <p role="alert">In the trash.</p>
          <button type="button" onClick={() => setTrashed(false)}>
            Undo
          </button>
          <button type="button" className="danger" onClick={destroy}>
            Delete for good
          </button>
        </div>
      )}
      {stored.status === 'failed' && <p role="alert">This note cannot be read. {messageOf(stored.error)}</p>}
      <input ref={title} aria-label="Title" placeholder="Title" />
      <textarea ref={text} aria-label="Text" placeholder="Write here." />
      {/* Above the buttons, which so stay where they are when it appears. */}
      {Boolean(remindAt) && (
        <div className="row">
          <span className="aside">Reminder: {WHEN.format(Number(remindAt))}</span>
          <button type="button" onClick={() => setRemindAt(0)}>
            Dismiss
          </button>
        </div>
      )}
      <div className="row">
        <span className="aside">Remind in</span>
        {Object.entries(DELAYS).map(([label, ms]) => (
          <button key={label} type="button" onClick={() => setRemindAt(Date.now() + ms)}>
            {label}
          </button>
        ))}
      </div>
    </section>
  );
}
