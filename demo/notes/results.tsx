import { type GrainRef, live } from 'grainmill';
import { useLive } from 'grainmill/react';
import { useEffect, useState } from 'react';
import type { Notebook, Place } from './notebook.js';
import { countOf, messageOf } from './words.js';

const PAGE = 50;

interface Props {
  notebook: GrainRef<Notebook>;
  openId: string | undefined;
  onOpen(id: string): void;
}

export function Results({ notebook, openId, onOpen }: Props) {
  const [{ place, query, limit }, setView] = useState({ place: 'list' as Place, query: '', limit: PAGE });
  const answer = useLive(live(notebook).find(place, query, limit));
  // The last answer stays until the next has come, so that the list does not blink at each key.
  const [found, setFound] = useState(answer.value);
  if (answer.value && answer.value !== found) setFound(answer.value);

  // Otherwise the browser may delete the notes when the disk runs short. Firefox asks the user, so not before there are any.
  const [isKept, setKept] = useState(true);
  const hasNotes = Boolean(found?.count);
  useEffect(() => {
    if (hasNotes)
      Promise.resolve(navigator.storage?.persist?.() ?? false).then(setKept, () => setKept(false));
  }, [hasNotes]);

  return (
    <section className="pane results" aria-label="Notes" aria-busy={answer.status === 'pending'}>
      <input
        type="search"
        aria-label="Search"
        placeholder="Search"
        value={query}
        onChange={({ target }) => setView({ place, query: target.value, limit: PAGE })}
      />
      {answer.status === 'failed' && <p role="alert">The search failed. {messageOf(answer.error)}</p>}
      <div className="row aside">
        <p id="count">{found && countOf(found.count, 'note')}</p>
        <label>
          <input
            type="checkbox"
            checked={place === 'trash'}
            onChange={({ target }) =>
              setView({ place: target.checked ? 'trash' : 'list', query, limit: PAGE })
            }
          />
          In the trash
        </label>
      </div>
      <ul>
        {found?.hits.map(({ id, title, excerpt: [before, match, after] }) => (
          <li key={id}>
            <button type="button" aria-current={id === openId} onClick={() => onOpen(id)}>
              <b>{title || 'Untitled'}</b>
              <span className="aside">
                {before}
                {match && <mark>{match}</mark>}
                {after}
              </span>
            </button>
          </li>
        ))}
        {found && found.count > found.hits.length && (
          <li>
            <button
              type="button"
              className="more"
              onClick={() => setView({ place, query, limit: limit * 2 })}
            >
              Show more
            </button>
          </li>
        )}
      </ul>
      {!isKept && (
        <p className="aside">This browser may delete notes if its disk runs short. Back up, or sync.</p>
      )}
    </section>
  );
}
