import { useRef, useState } from 'react';
import { backUp, erase, importFiles, type Notes, restore } from './files.js';
import { countOf, messageOf } from './words.js';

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

export function Toolbar({ runtime, onCreated }: { runtime: Notes; onCreated(id: string): void }) {
  const [outcome, setOutcome] = useState({ text: '', isBusy: false, isBad: false });
  const [progress, setProgress] = useState<{ done: number; total: number; cancel(): void }>();
  const { isBusy } = outcome;

  function run(doing: string, job: () => Promise<string>) {
    setOutcome({ text: doing, isBusy: true, isBad: false });
    job().then(
      (text) => setOutcome({ text, isBusy: false, isBad: false }),
      (error) => setOutcome({ text: messageOf(error), isBusy: false, isBad: true }),
    );
  }

  async function create() {
    const id = crypto.randomUUID();
    await runtime.grain('Note', id).create('', '');
    onCreated(id);
    return '';
  }

  async function importAll(files: File[]) {
    const stop = new AbortController();
    const show = (done: number) => setProgress({ done, total: files.length, cancel: () => stop.abort() });
    show(0);
    try {
      const { added, problems } = await importFiles(runtime, files, stop.signal, show);
      const leftOut = problems.length ? ` Left out ${countOf(problems.length, 'file')}. ` : '';
      return `Imported ${added.toLocaleString('en')} of ${countOf(files.length, 'file')}.${leftOut}${problems.slice(0, 3).join(' ')}`;
    } finally {
      setProgress(undefined);
    }
  }

  async function download() {
    const href = URL.createObjectURL(await backUp(runtime));
    Object.assign(document.createElement('a'), { href, download: 'notes.backup' }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    return 'Made notes.backup.';
  }

  const restoreFrom = async ([file]: File[]) =>
    `Restored ${countOf(await restore(runtime, file as File), 'note')}.`;

  function eraseAll() {
    if (confirm('Erase every note and reminder, in every tab? Only a backup can bring them back.'))
      run('Erasing…', () => erase(runtime).then(() => 'Erased everything.'));
  }

  return (
    <>
      <div className="row">
        <button type="button" className="primary" disabled={isBusy} onClick={() => run('', create)}>
          New note
        </button>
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
          onPick={(files) => run('Restoring…', () => restoreFrom(files))}
        />
        <button type="button" className="danger" disabled={isBusy} onClick={eraseAll}>
          Erase everything
        </button>
      </div>
      <div className="row outcome">
        <p role="status" className={outcome.isBad ? 'bad' : 'aside'}>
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
    </>
  );
}
