import { useLive } from 'grainmill/react';
import { useCallback, useEffect, useState } from 'react';
import * as Y from 'yjs';
import type { Notes } from './app.js';
import { messageOf } from './words.js';

const RETRY_MS = 2_000;

/** This page's copies of the notes that it has opened. Each change to one is saved at once. */
export function useDrafts(runtime: Notes) {
  const [docs] = useState(() => new Map<string, Y.Doc>());
  /** By note, why its last save failed, as on a full disk. */
  const [failures, setFailures] = useState<Record<string, string>>({});

  /** The notes that are being saved, and whether each has changed since that began. */
  const [saving] = useState(() => new Map<string, boolean>());

  // The whole document goes, so one save makes up for all that have failed or waited.
  const send = useCallback(
    (id: string) =>
      runtime
        .grain('Notebook', 'mine')
        .save(id, Y.encodeStateAsUpdate(docs.get(id) ?? new Y.Doc()))
        .then(
          () => setFailures(({ [id]: _, ...others }) => others),
          (error) => setFailures((others) => ({ ...others, [id]: messageOf(error) })),
        ),
    [runtime, docs],
  );

  // One at a time, or the saves of a long note would fall ever further behind the keys.
  const save = useCallback(
    async (id: string) => {
      const isUnderWay = saving.has(id);
      saving.set(id, true);
      if (isUnderWay) return;
      while (saving.get(id)) {
        saving.set(id, false);
        await send(id);
      }
      saving.delete(id);
    },
    [saving, send],
  );

  function docOf(id: string): Y.Doc {
    const known = docs.get(id);
    if (known) return known;
    const doc = new Y.Doc();
    doc.on('update', (_update, _origin, _doc, { local }) => local && save(id));
    docs.set(id, doc);
    return doc;
  }

  useEffect(() => {
    const retry = setTimeout(() => Object.keys(failures).forEach(save), RETRY_MS);
    return () => clearTimeout(retry);
  }, [failures, save]);

  const [problem] = Object.values(failures);
  useEffect(() => {
    function askToStay(event: Event) {
      if (problem || runtime.unsaved.current.value) event.preventDefault();
    }
    // Phones do not ask. A page that is ending runs no more of `save`, but waits a moment for its calls.
    function sendTheRest() {
      for (const [id, hasChanged] of saving) if (hasChanged) send(id);
    }
    const listening = new AbortController();
    addEventListener('beforeunload', askToStay, listening);
    addEventListener('pagehide', sendTheRest, listening);
    return () => listening.abort();
  }, [runtime, problem, saving, send]);

  return { docOf, save, problem, isSaved: !useLive(runtime.unsaved).value };
}
