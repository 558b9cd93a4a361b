import { GrainmillError, start } from 'grainmill';
import { byId, element, log, onNextFrame, reducedMotion } from '../ui/dom.js';
import { clearFailure, showFailure, startOnDemand } from '../ui/failure.js';
import { duration } from '../ui/format.js';
import { showSources } from '../ui/source.js';
import { drawDiagram, type Run } from './diagram.js';
import type app from './grains.js';
import { LESSONS, type Lesson } from './lessons.js';

const sources = import.meta.glob<string>('./examples/*.ts', {
  query: '?raw',
  import: 'default',
  eager: true,
});

/** The returned function starts the view's own runtime and plays a lesson, unless one has been played. */
export function mountPlayground(): () => void {
  const output = byId('lesson-log');
  const status = byId('lesson-status');
  let chosen = LESSONS[0] as Lesson;
  let run: Run | undefined;
  /** Each run has new grains. It is also how a run knows that a later one has replaced it. */
  let currentKey = '0';

  const redraw = onNextFrame(() => {
    if (!run) return;
    drawDiagram(byId('diagram'), run);
    if (run.endedAt) status.textContent = `Finished in ${duration(run.endedAt - run.startedAt)}`;
    else if (!reducedMotion.matches) redraw();
  });

  const getRuntime = startOnDemand(() =>
    start<typeof app>({
      worker: () => new Worker(new URL('./grains.ts', import.meta.url), { type: 'module' }),
      name: 'grainmill-demo-playground',
      schedulers: { default: { maxConcurrency: 1 } },
      onDiagnostic({ kind, message, grains }) {
        if (grains.some((grain) => grain.endsWith(`/${currentKey}`))) log(output, 'bad', kind, message);
      },
    }),
  );

  async function play(lesson: Lesson): Promise<void> {
    run = undefined;
    currentKey = String(Number(currentKey) + 1);
    const key = currentKey;
    byId('lesson-title').textContent = lesson.title;
    byId('lesson-story').textContent = lesson.story;
    status.textContent = 'Running…';
    output.replaceChildren();
    showSources(
      byId('lesson-source'),
      lesson.files.map((file) => [file, sources[`./examples/${file}`] as string]),
    );

    const runtime = await getRuntime();
    if (key !== currentKey) return;
    if (!runtime) {
      status.textContent = 'Not started';
      return;
    }
    const say = (tone: string, label: string, text: string) => {
      if (key === currentKey) log(output, tone, label, text);
    };
    const mine: Run = { lesson, startedAt: performance.now(), turns: [], outcomes: new Map() };
    run = mine;
    const endTrace = runtime.trace((events) => {
      for (const event of events) {
        if (event.kind === 'turn' && event.grain.endsWith(`/${key}`)) mine.turns.push(event);
      }
      redraw();
    });
    const calls = Object.entries(lesson.run(runtime, key, (line) => say('interactive', 'log', line)));
    const settling = calls.map(async ([method, call]) => {
      mine.outcomes.set(method, undefined);
      try {
        const text = JSON.stringify(await call);
        mine.outcomes.set(method, { text, failed: false });
        say('good', 'reply', `${method} returned ${text}`);
      } catch (error) {
        if (!(error instanceof Error)) throw error;
        const label = error instanceof GrainmillError ? error.code : error.name;
        mine.outcomes.set(method, { text: label, failed: true });
        say('bad', label, error.message);
      }
    });
    redraw();
    await Promise.all(settling);
    const endedAt = performance.now();
    await endTrace();
    mine.endedAt = endedAt;
    redraw();
  }

  function replay(): void {
    clearFailure(play);
    play(chosen).catch((error) => showFailure(play, error));
  }

  for (const lesson of LESSONS) {
    const radio = Object.assign(element('input', ''), { type: 'radio', name: 'lesson' });
    radio.checked = lesson === chosen;
    radio.addEventListener('change', () => {
      chosen = lesson;
      replay();
    });
    byId('lessons').append(element('label', '', radio, lesson.title));
  }
  byId('run-again').addEventListener('click', replay);
  return () => {
    if (!run) replay();
  };
}
