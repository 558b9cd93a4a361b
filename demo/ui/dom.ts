export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  const found = document.getElementById(id);
  if (!found) throw new Error(`index.html has no #${id}.`);
  return found as T;
}

/** Strings become text nodes, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export const isShown = (node: Element) => !node.closest('[hidden]');

export const reducedMotion = matchMedia('(prefers-reduced-motion: reduce)');

/** The returned function draws at the next frame, once however often it is called. */
export function onNextFrame(draw: (now: number) => void): () => void {
  let isRequested = false;
  return () => {
    if (isRequested) return;
    isRequested = true;
    requestAnimationFrame((now) => {
      isRequested = false;
      draw(now);
    });
  };
}

const LOG_LINES = 60;

/** Adds a line at the top of a list. `tone` is the class of its label. */
export function log(list: HTMLElement, tone: string, label: string, text: string): void {
  const time = element('time', '', `${(performance.now() / 1000).toFixed(1)} s`);
  list.prepend(element('li', '', time, element('b', tone, label), element('span', '', text)));
  list.children[LOG_LINES]?.remove();
}
