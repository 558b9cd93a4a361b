import { live } from 'grainmill';
import { useLive } from 'grainmill/react';
import { useState } from 'react';
import { Editor } from './editor.js';
import type { Notes } from './files.js';
import { Results } from './results.js';
import { Toolbar } from './toolbar.js';
import { countOf, messageOf } from './words.js';

export function App({ runtime, tab }: { runtime: Notes; tab: string }) {
  const [openId, setOpenId] = useState<string>();
  const status = useLive(live(runtime.grain('Search', 'all')).status());
  const index = status.value;
  return (
    <>
      <Toolbar runtime={runtime} onCreated={setOpenId} />
      {status.status === 'failed' && (
        <p role="alert">The index is not answering. {messageOf(status.error)}</p>
      )}
      <div className="due" aria-live="polite">
        {index?.due.map(({ id, title }) => (
          <button key={id} type="button" onClick={() => setOpenId(id)}>
            Reminder: {title || 'Untitled'}
          </button>
        ))}
      </div>
      <div className="panes">
        <Results runtime={runtime} openId={openId} onOpen={setOpenId} />
        {openId ? (
          <Editor key={openId} note={runtime.grain('Note', openId)} />
        ) : (
          <p className="pane empty">Choose a note, or make a new one.</p>
        )}
      </div>
      <p id="index" className="aside">
        {index
          ? `${index.tab === tab ? `This tab (${tab})` : `Another tab (${index.tab})`} holds the index of ` +
            `${countOf(index.notes, 'note')}, in SQLite ${index.isOnDisk ? 'on OPFS' : 'in memory'}.` +
            (index.stale ? ` ${index.stale.toLocaleString('en')} to go.` : '')
          : 'Opening the index…'}
      </p>
    </>
  );
}
