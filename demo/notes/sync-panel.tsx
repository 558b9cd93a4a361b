import { type LiveState, live } from 'grainmill';
import { useLive } from 'grainmill/react';
import { type FormEvent, useState } from 'react';
import type { Notes } from './app.js';
import { makeCode } from './code.js';
import type { Sync } from './sync.js';
import { messageOf } from './words.js';

/** `npm start` runs the server. A build has one only if it was given its address. */
export const syncUrl: string | undefined = import.meta.env.DEV ? '/grains' : import.meta.env.VITE_SYNC_URL;

function describe(state: LiveState<Awaited<ReturnType<Sync['status']>>>): string {
  if (state.status === 'pending') return 'Sync';
  if (state.status === 'failed') return `Not synced. ${messageOf(state.error)}`;
  const status = state.value;
  if (!status) return 'Sync is off';
  if (!status.isOnline) return 'Offline. It will catch up';
  if (status.problem) return `Not synced. ${status.problem}`;
  if (!status.isSynced) return 'Syncing…';
  return status.tooLong
    ? `Not synced: “${status.tooLong}” is over 3 MB. Split it into shorter notes.`
    : 'Synced';
}

export function SyncPanel({ runtime }: { runtime: Notes }) {
  const sync = runtime.grain('Sync', 'mine');
  const status = useLive(live(sync).status());
  const [problem, setProblem] = useState('');
  const attempt = (change: Promise<void>) =>
    change.then(
      () => setProblem(''),
      (error) => setProblem(messageOf(error)),
    );

  function join(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    attempt(sync.turnOn(event.currentTarget.querySelector('input')?.value ?? ''));
  }

  if (!syncUrl) return <p className="sync aside">Sync is off: this copy of the app has no server.</p>;
  return (
    <details className="sync">
      <summary id="sync">{describe(status)}</summary>
      {status.value ? (
        <div className="row">
          <code id="code">{status.value.code}</code>
          <button type="button" onClick={() => attempt(sync.turnOff())}>
            Stop syncing
          </button>
          <p className="aside">
            Enter this code on your other devices. Whoever has it can read and change all your notes.
          </p>
        </div>
      ) : (
        <form className="row" onSubmit={join}>
          <button type="button" onClick={() => attempt(sync.turnOn(makeCode()))}>
            Make a secret code
          </button>
          {/* With no name, so that the browser can never put it in a URL. */}
          <input
            aria-label="Secret code"
            placeholder="Or enter your other device’s"
            autoComplete="off"
            spellCheck={false}
          />
          <button type="submit">Join</button>
        </form>
      )}
      {problem && <p role="alert">{problem}</p>}
    </details>
  );
}
