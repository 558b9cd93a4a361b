type Direction = { x: number; y: number };

export const ARROWS: Record<string, Direction> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

const ZOOM_KEYS: Record<string, number> = { '+': 2, '=': 2, '-': 1 / 2 };

/** Such keys are the browser's: Alt+Left goes back. */
export const isShortcut = (event: KeyboardEvent) => event.ctrlKey || event.metaKey || event.altKey;

/** Where the pointer is, from 0 to 1 across and down the element. */
export function pointIn(node: Element, { clientX, clientY }: MouseEvent) {
  const { left, top, width, height } = node.getBoundingClientRect();
  return { x: (clientX - left) / width, y: (clientY - top) / height };
}

interface Navigable {
  /** `wheel` is missing when a key asks for it. */
  zoom(factor: number, wheel?: WheelEvent): void;
  move(direction: Direction): void;
}

/** The wheel and the keys, for a picture that can be zoomed and moved through. */
export function onNavigation(node: HTMLElement, { zoom, move }: Navigable): void {
  node.addEventListener(
    'wheel',
    (event) => {
      // Otherwise the wheel scrolls the page. A pinch arrives with ctrlKey.
      if (!event.ctrlKey && document.activeElement !== node) return;
      event.preventDefault();
      zoom(1.2 ** -Math.sign(event.deltaY), event);
    },
    { passive: false },
  );
  node.addEventListener('keydown', (event) => {
    if (isShortcut(event)) return;
    const direction = ARROWS[event.key];
    const factor = ZOOM_KEYS[event.key];
    if (direction) move(direction);
    else if (factor) zoom(factor);
    else return;
    event.preventDefault();
  });
}
