import { highlight } from 'sugar-high';
import { element } from './dom.js';

/** A file's name, and its text as imported with `?raw`. */
export type Source = [name: string, text: string];

export function showSources(host: HTMLElement, sources: Source[]): void {
  host.replaceChildren(
    ...sources.map(([name, text]) => {
      const code = element('code', '');
      code.innerHTML = highlight(text.trimEnd(), { lang: 'typescript' });
      const block = element('pre', '', code);
      block.tabIndex = 0;
      return element('figure', 'source', element('figcaption', '', name), block);
    }),
  );
}
