import { createContext } from './context.js';
import { describeFailure } from './failure.js';
import type { Failure } from './protocol.js';
import { load } from './registry.js';
import { clearTimeout, setTimeout } from './until.js';

const CLEAN_UP_MS = 5_000;
const MOST_REPORTED = 10;

// What is thrown between two scenarios fails the second, rather than nothing.
const failures: Failure[] = [];
let interrupt = () => {};

function watch<E extends Event>(type: string, prefix: string, thrownBy: (event: E) => unknown): void {
  addEventListener(type, (event) => {
    // Later, so that a scenario's own listener can claim the error with preventDefault().
    setTimeout(() => {
      if (event.defaultPrevented) return;
      failures.push(...describeFailure(prefix, thrownBy(event as E)));
      interrupt();
    });
  });
}
watch<ErrorEvent>('error', 'Uncaught ', (event) => event.error ?? event.message);
watch<PromiseRejectionEvent>('unhandledrejection', 'Unhandled rejection: ', (event) => event.reason);

/** Records how `step` fails, if it does. Gives up on it when the time is over or the page has an error. */
async function attempt(what: string, timeoutMs: number, step: () => unknown): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await new Promise<unknown>((resolve, reject) => {
      interrupt = () => resolve(undefined);
      timer = setTimeout(() => reject(new Error(`${what} did not finish in ${timeoutMs} ms.`)), timeoutMs);
      Promise.resolve(step()).then(resolve, reject);
    });
  } catch (thrown) {
    failures.push(...describeFailure('', thrown));
  }
  clearTimeout(timer);
}

window.runScenario = async (topic, name, setting) => {
  if (crossOriginIsolated !== setting.isolated) {
    throw new Error(`crossOriginIsolated is ${crossOriginIsolated}, which is wrong for this project.`);
  }
  const url = `/topics/${topic}.js`;
  const scenario = (await load(topic, () => import(/* @vite-ignore */ url))).get(name);
  if (!scenario) throw new Error(`"${name}" is declared in Node but not in the page.`);

  const cleanUps: (() => unknown)[] = [];
  const t = createContext(setting, (cleanUp) => cleanUps.unshift(cleanUp));
  await attempt('The scenario', scenario.timeoutMs, () => scenario.body(t));
  for (const cleanUp of [...cleanUps]) await attempt('Cleaning up', CLEAN_UP_MS, cleanUp);
  // The browser takes up to two tasks to report an unhandled rejection, and `watch` one to record it.
  for (let task = 0; task < 3; task++) await new Promise((resolve) => setTimeout(resolve));

  if (failures.length === 0) return [];
  const diagnostics = t.diagnostics.map(({ kind, message }) => ({
    message: `Diagnostic ${kind}: ${message}`,
    stack: '',
  }));
  return [...failures.slice(0, MOST_REPORTED), ...diagnostics.slice(0, MOST_REPORTED)];
};
