import { type Browser, Tab } from './browser.js';
import { LATE, within } from './deadline.js';
import type { Failure, Listing, Setting } from './page/protocol.js';
import { sourceFrames } from './site.js';

/** Time for the page to stop its runtimes and report a timeout itself. */
export const GRACE_MS = 10_000;

/** A scenario this long may leave gigabytes of garbage, and collecting that would stall the next ones. */
const HEAVY_MS = 4000;

/** One tab for scenario after scenario. After a failure, Playwright replaces the whole browser. */
export class ScenarioPage {
  readonly #browser: Browser;
  readonly #url: string;
  #tab: Tab | undefined;

  constructor(browser: Browser, url: string) {
    this.#browser = browser;
    this.#url = url;
  }

  async run({ topic, name, timeoutMs }: Listing, setting: Setting): Promise<void> {
    const tab = this.#tab ?? (await this.#open());
    this.#tab = undefined;
    const began = performance.now();
    const running = tab.evaluate((...args) => window.runScenario(...args), topic, name, setting);
    const outcome = await within(timeoutMs + GRACE_MS, running);
    const failures =
      outcome === LATE
        ? [{ message: `The page did not answer in ${timeoutMs + GRACE_MS} ms: it is blocked.`, stack: '' }]
        : outcome;
    if (failures.length > 0) throw toError(failures, setting.seed);
    if (performance.now() - began > HEAVY_MS) await tab.close();
    else this.#tab = tab;
  }

  async #open(): Promise<Tab> {
    const tab = new Tab(await this.#browser.newTab());
    await tab.goto(this.#url);
    return tab;
  }
}

/** The first failure gives the error its stack; the others are spelled out in its message. */
function toError([first, ...others]: Failure[], seed: number): Error {
  const also = others.map(({ message, stack }) =>
    [message, ...sourceFrames(stack).map(({ source, line }) => `    from ${source}, line ${line}`)].join(
      '\n',
    ),
  );
  const error = new Error([first?.message, ...also, `Repeat with E2E_SEED=${seed}`].join('\n\n'));
  const frames = sourceFrames(first?.stack ?? '').map(
    ({ name, source, line, column }) => `    at ${name} (${source}:${line}:${column})`,
  );
  error.stack = [error.message, ...frames].join('\n');
  return error;
}
