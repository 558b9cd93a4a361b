import { byId } from './dom.js';
import { ARROWS, isShortcut } from './input.js';

/** Keeps the tabs, their panels and the address's fragment in step. */
export function mountTabs(onShow: (view: string) => void): void {
  const tabs = [...document.querySelectorAll<HTMLElement>('[role=tab]')];
  const viewOf = (tab: HTMLElement) => tab.id.replace('tab-', '');

  function show(): void {
    const chosen = tabs.find((tab) => `#${viewOf(tab)}` === location.hash) ?? (tabs[0] as HTMLElement);
    for (const tab of tabs) {
      tab.setAttribute('aria-selected', String(tab === chosen));
      tab.tabIndex = tab === chosen ? 0 : -1;
      byId(`view-${viewOf(tab)}`).hidden = tab !== chosen;
    }
    onShow(viewOf(chosen));
  }

  for (const [index, tab] of tabs.entries()) {
    tab.addEventListener('click', () => {
      location.hash = viewOf(tab);
    });
    tab.addEventListener('keydown', (event) => {
      const step = { Home: -index, End: -index - 1 }[event.key] ?? (ARROWS[event.key]?.x || undefined);
      if (step === undefined || isShortcut(event)) return;
      event.preventDefault();
      const next = tabs.at((index + step) % tabs.length);
      next?.focus();
      next?.click();
    });
  }
  addEventListener('hashchange', show);
  show();
}
