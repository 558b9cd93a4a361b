import { live, type Runtime } from 'grainmill';
import { useLive } from 'grainmill/react';
import { uuidv4 } from 'lib0/random';
import { useState } from 'react';
import { flushSync } from 'react-dom';
import { useDrafts } from './drafts.js';
import { Editor } from './editor.js';
import type app from './grains.js';
import { Results } from './results.js';
import { SyncPanel } from './sync-panel.js';
import { Toolbar } from './toolbar.js';
import { messageOf } from './words.js';

export type Notes = Runtime<typeof app>;

export function App({ runtime }: { runtime: Notes }) {
  const due = useLive(live(runtime.grain('Notebook', 'mine')).due());
  return (
    <>
      <SyncPanel runtime={runtime} />
      <Toolbar runtime={runtime} />
      {due.status === 'failed' && <p role="alert">The notes cannot be read. {messageOf(due.error)}</p>}
      {/* An erase, in any tab, makes live values pending again. So the desk then forgets all that it held. */}
      {due.status === 'pending' ? (
        <p className="aside">Opening…</p>
      ) : (
        <Desk runtime={runtime} due={due.value} />
      )}
    </>
  );
}

function Desk({ runtime, due = [] }: { runtime: Notes; due?: { id: string; title: string }[] }) {
  const notebook = runtime.grain('Notebook', 'mine');
  const drafts = useDrafts(runtime);
  const [open, setOpen] = useState<{ id: string; isNew?: boolean }>();

  function create() {
    const id = uuidv4();
    // Not awaited: the editor opens at once, in time for the next key.
    drafts.save(id);
    setOpen({ id, isNew: true });
  }

  function close() {
    const row = document.querySelector<HTMLElement>('.results [aria-current="true"]');
    flushSync(() => setOpen(undefined));
    row?.focus();
  }

  return (
    <>
      <div className="row">
        <button type="button" className="primary" onClick={create}>
          New note
        </button>
        <p id="saved" className={drafts.problem ? 'bad' : 'aside'} role={drafts.problem && 'alert'}>
          {drafts.problem ? `Not saved yet. ${drafts.problem}` : drafts.isSaved ? 'All saved' : 'Saving…'}
        </p>
      </div>
      <div className="row due" aria-live="polite">
        {due.map(({ id, title }) => (
          <button key={id} type="button" onClick={() => setOpen({ id })}>
            Reminder: {title || 'Untitled'}
          </button>
        ))}
      </div>
      <div className="panes">
        <Results notebook={notebook} openId={open?.id} onOpen={(id) => setOpen({ id })} />
        {open ? (
          <Editor key={open.id} notebook={notebook} open={open} doc={drafts.docOf(open.id)} onClose={close} />
        ) : (
          <p className="pane empty">Choose a note, or make a new one.</p>
        )}
      </div>
    </>
  );
}
