import { byId, element } from '../ui/dom.js';
import { drawResult } from './chart.js';
import { threads } from './contenders.js';
import { toMarkdown } from './report.js';
import { cases, runCase } from './run.js';
import type { Result } from './types.js';

/** An ordinary browser takes its time to measure a heap: up to a minute, four times over. */
const ON_REQUEST_ONLY = 'activation';

export function showPage(tiny: boolean): void {
  const venue = { isChromium: navigator.userAgent.includes('Chrome/'), isolated: crossOriginIsolated };
  const results = new Map<string, Result>();

  const entries = cases.map(({ id, title }) => {
    const output = element('div', '');
    const button = Object.assign(element('button', '', 'Run'), { ariaLabel: `Run ${title}` });
    const heading = element('header', '', element('h2', '', title), button);
    const note = id === ON_REQUEST_ONLY ? 'It takes minutes, so “Run all” leaves it out.' : '';
    output.append(note);
    byId('cases').append(Object.assign(element('section', 'bench-case', heading, output), { id }));
    return { id, title, output, button };
  });

  const status = byId('status');
  const stopButton = byId('stop');
  let running: AbortController | undefined;

  function setRunning(controller: AbortController | undefined): void {
    running = controller;
    // Not `disabled`, which would take the focus from the button that was pressed.
    for (const button of document.querySelectorAll('button')) {
      button.setAttribute('aria-disabled', String(button === stopButton ? !running : Boolean(running)));
    }
  }

  async function run(chosen: typeof entries): Promise<void> {
    if (running) return;
    const controller = new AbortController();
    const { signal } = controller;
    setRunning(controller);
    for (const [index, { id, title, output }] of chosen.entries()) {
      status.textContent = `Running ${index + 1} of ${chosen.length}: ${title}`;
      const result = await runCase({ id, tiny }, {}, signal);
      if (signal.aborted) break;
      results.set(id, result);
      output.replaceChildren(...drawResult(result, venue));
      byId('markdown').textContent = toMarkdown([...results.values()], venue);
    }
    status.textContent = signal.aborted ? 'Stopped.' : 'Done.';
    setRunning(undefined);
  }

  stopButton.onclick = () => {
    if (!running) return;
    status.textContent = 'Stopping…';
    running.abort();
  };
  for (const entry of entries) entry.button.onclick = () => run([entry]);
  byId('run-all').onclick = () => run(entries.filter(({ id }) => id !== ON_REQUEST_ONLY));
  status.textContent = crossOriginIsolated
    ? `${threads} hardware threads.`
    : 'This page is not cross-origin isolated, so grainmill runs in one worker, over postMessage.';
}
