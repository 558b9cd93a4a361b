import { type GrainRef, live } from 'grainmill';
import { useLive } from 'grainmill/react';
import { type ChangeEvent, useState } from 'react';
import type { Note, NoteState } from './note.js';
import { messageOf } from './words.js';

const DELAYS = { '10 seconds': 10_000, '1 hour': 3_600_000, '1 day': 86_400_000 };

/** What was typed is shown until the live value has caught up with it, and stays if it was not saved. */
function useField(
  note: GrainRef<Note>,
  field: 'title' | 'text',
  stored: NoteState | undefined,
  attempt: (change: Promise<unknown>) => void,
) {
  const [draft, setDraft] = useState<{ value: string; savedAt?: number }>();
  if (draft && (!stored || (draft.savedAt && draft.savedAt <= stored.editedAt))) setDraft(undefined);
  async function save(typed: { value: string }) {
    setDraft(typed);
    const savedAt = await note.edit(field, typed.value);
    setDraft((latest) => (latest === typed ? { ...typed, savedAt } : latest));
  }
  return {
    value: draft?.value ?? stored?.[field] ?? '',
    onChange: ({ target }: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) =>
      attempt(save({ value: target.value })),
  };
}

export function Editor({ note }: { note: GrainRef<Note> }) {
  const stored = useLive(live(note).read());
  const [problem, setProblem] = useState('');
  const attempt = (change: Promise<unknown>) =>
    change.then(
      () => setProblem(''),
      (error) => setProblem(`Not saved. ${messageOf(error)}`),
    );

  const title = useField(note, 'title', stored.value, attempt);
  const text = useField(note, 'text', stored.value, attempt);

  const failure = stored.status === 'failed' && <p role="alert">{messageOf(stored.error)}</p>;
  if (!stored.value)
    return (
      <div className="pane empty">
        {failure || (stored.status === 'ready' && 'This note has been deleted.')}
      </div>
    );
  const { remindAt, isDue } = stored.value;
  return (
    <section className="pane editor">
      {/* biome-ignore lint/a11y/noAutofocus: only for a blank note, which was opened to be written */}
      <input aria-label="Title" placeholder="Title" autoFocus={!title.value && !text.value} {...title} />
      <textarea aria-label="Text" placeholder="Write here. Every key is saved." {...text} />
      {problem ? <p role="alert">{problem}</p> : failure}
      <div className="row">
        {remindAt ? (
          <>
            <span className="aside">
              {isDue ? 'Was due' : 'Reminder'} at {new Date(remindAt).toLocaleString()}
            </span>
            <button type="button" onClick={() => attempt(note.dismiss())}>
              Dismiss
            </button>
          </>
        ) : (
          <>
            <span className="aside">Remind me in</span>
            {Object.entries(DELAYS).map(([label, ms]) => (
              <button key={label} type="button" onClick={() => attempt(note.remindIn(ms))}>
                {label}
              </button>
            ))}
          </>
        )}
        <button type="button" className="danger" onClick={() => attempt(note.remove())}>
          Delete
        </button>
      </div>
    </section>
  );
}
