import { live } from 'grainmill';
import { useLive } from 'grainmill/react';
import { useState } from 'react';
import type { Notes } from './files.js';
import { countOf, messageOf } from './words.js';

interface Props {
  runtime: Notes;
  openId: string | undefined;
  onOpen(id: string): void;
}

export function Results({ runtime, openId, onOpen }: Props) {
  const [query, setQuery] = useState('');
  const answer = useLive(live(runtime.grain('Search', 'all')).find(query));
  // The last answer stays until the next has come, so that the list does not blink at each key.
  const [found, setFound] = useState(answer.value);
  if (answer.value && answer.value !== found) setFound(answer.value);
  return (
    <section className="pane results" aria-busy={answer.status === 'pending'}>
      <input
        type="search"
        aria-label="Search"
        placeholder="Search"
        value={query}
        onChange={(event) => setQuery(event.target.value)}
      />
      {answer.status === 'failed' && <p role="alert">The search failed. {messageOf(answer.error)}</p>}
      <p id="count" className="aside">
        {found && countOf(found.count, 'note')}
        {found && found.count > found.hits.length && `, the first ${found.hits.length} shown`}
      </p>
      <ul>
        {found?.hits.map(({ id, title, excerpt }) => (
          <li key={id}>
            <button type="button" aria-current={id === openId} onClick={() => onOpen(id)}>
              <b>{title || 'Untitled'}</b>
              <span className="aside">
                {/* biome-ignore lint/suspicious/noArrayIndexKey: the parts have only their place */}
                {excerpt.split('\u0001').map((part, at) => (at % 2 ? <mark key={at}>{part}</mark> : part))}
              </span>
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}
