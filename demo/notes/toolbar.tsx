import { GrainmillError, withOptions } from 'grainmill';
import { useEffect, useRef, useState } from 'react';
import type { Notes } from './app.js';
import { countOf, messageOf } from './words.js';

/** The page stands still for each file that it sends, while Chromium looks up its size. */
const HANDFUL = 10;

const filesOf = (runtime: Notes) => withOptions(runtime.grain('Files', 'mine'), { timeoutMs: Infinity });

const isErased = (error: unknown) => error instanceof GrainmillError && error.code === 'STATE_CLEARED';

function FileButton(props: {
  label: string;
  multiple?: boolean;
  disabled: boolean;
  onPick(files: File[]): void;
}) {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <button type="button" disabled={props.disabled} onClick={() => input.current?.click()}>
        {props.label}
      </button>
      <input
        ref={input}
        type="file"
        hidden
        multiple={props.multiple}
        onChange={({ target }) => {
          const files = [...(target.files ?? [])];
          target.value = '';
          if (files.length > 0) props.onPick(files);
        }}
      />
    </>
  );
}

export function Toolbar({ runtime }: { runtime: Notes }) {
  const [outcome, setOutcome] = useState<{ text: string; isBusy?: boolean; isBad?: boolean }>({ text: '' });
  const [progress, setProgress] = useState<{ done: number; total: number; cancel(): void }>();
  const isBusy = Boolean(outcome.isBusy);

  useEffect(() => {
    filesOf(runtime)
      .upgrade()
      .catch((error) => {
        const text = `Some older notes are not shown yet. Close the app's other tabs, and reload. ${messageOf(error)}`;
        if (!isErased(error)) setOutcome({ text, isBad: true });
      });
  }, [runtime]);

  function run(doing: string, job: () => Promise<string>) {
    setOutcome({ text: doing, isBusy: true });
    job()
      .then(
        (text) => setOutcome({ text }),
        (error) =>
          setOutcome({
            text: isErased(error) ? 'Stopped: everything was erased.' : messageOf(error),
            isBad: true,
          }),
      )
      .finally(() => setProgress(undefined));
  }

  async function importAll(picked: File[]) {
    let done = 0;
    let isCancelled = false;
    setProgress({ done, total: picked.length, cancel: () => (isCancelled = true) });
    const { added, known, refused, remarks } = await filesOf(runtime).import(() => {
      // Painting the bar each time would cost more than reading the files.
      if (done % 250 === 0) setProgress((shown) => shown && { ...shown, done });
      const batch = isCancelled ? [] : picked.slice(done, done + HANDFUL);
      done += batch.length;
      return batch.map((blob) => ({ name: blob.name, blob }));
    });
    const summary = [
      done < picked.length && 'Cancelled.',
      `Imported ${added.toLocaleString('en')} of ${countOf(picked.length, 'file')}.`,
      known > 0 && `Skipped ${countOf(known, 'file')} imported before.`,
      refused > 0 && `Left out ${countOf(refused, 'file')}.`,
    ];
    return [summary.filter(Boolean).join(' '), ...remarks].join('\n');
  }

  async function download() {
    const href = URL.createObjectURL(await filesOf(runtime).backUp());
    Object.assign(document.createElement('a'), { href, download: 'notes.backup' }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    return 'Made notes.backup.';
  }

  async function restore([file]: File[]) {
    const { added, copied } = await filesOf(runtime).restore(file as File);
    const copies = ` ${countOf(copied, 'note')} had changed, and got a copy with “(restored)” in its title.`;
    return `Restored ${countOf(added, 'missing note')}.${copied ? copies : ''}`;
  }

  function erase() {
    if (
      confirm(
        'Erase every note in this browser, and stop syncing? Only a backup or the secret code can bring them back.',
      )
    )
      run('Erasing…', () => runtime.storage.clear().then(() => 'Erased everything.'));
  }

  return (
    <div className="toolbar">
      <div className="row">
        <FileButton
          label="Import text files"
          multiple
          disabled={isBusy}
          onPick={(files) => run('Importing…', () => importAll(files))}
        />
        <button type="button" disabled={isBusy} onClick={() => run('Backing up…', download)}>
          Back up
        </button>
        <FileButton
          label="Restore"
          disabled={isBusy}
          onPick={(files) => run('Restoring…', () => restore(files))}
        />
        <button type="button" className="danger" disabled={isBusy} onClick={erase}>
          Erase everything
        </button>
      </div>
      <div className="row outcome">
        <p id="outcome" role="status" className={outcome.isBad ? 'bad' : 'aside'}>
          {outcome.text}
        </p>
        {progress && (
          <>
            <progress aria-label="Files imported" value={progress.done} max={progress.total} />
            <button type="button" onClick={progress.cancel}>
              Cancel
            </button>
          </>
        )}
      </div>
    </div>
  );
}
