import type { Browser as PlaywrightBrowser } from '@playwright/test';

/** What a driver provides for one tab. Values cross as JSON text, so that every engine treats them alike. */
export interface TabDriver {
  goto(url: string): Promise<unknown>;
  reload(): Promise<unknown>;
  /** Evaluates an expression that gives a promise of a string. */
  run(expression: string): Promise<string>;
  close(): Promise<unknown>;
}

/** A browser with one profile: its tabs share storage, locks and service workers. */
export interface Browser {
  /** Playwright's own handle on it. WebKitGTK has none. */
  driven?: PlaywrightBrowser;
  newTab(): Promise<TabDriver>;
  close(): Promise<void>;
}

export class Tab {
  readonly #driver: TabDriver;
  #closed = false;

  constructor(driver: TabDriver) {
    this.#driver = driver;
  }

  async goto(url: string): Promise<void> {
    await this.#driver.goto(url);
  }

  async reload(): Promise<void> {
    await this.#driver.reload();
  }

  /**
   * Runs a function, or an expression, in the page. The function sees nothing of the scope around it,
   * and its arguments and result must be JSON. In WebKit, one evaluation waits for the one before it,
   * even in another tab.
   */
  async evaluate<Args extends unknown[], Result>(
    code: string | ((...args: Args) => Result),
    ...args: Args
  ): Promise<Awaited<Result>> {
    const call = typeof code === 'string' ? code : `(${code})(...${JSON.stringify(args)})`;
    const answer = await this.#driver.run(`(async () => {
      try {
        return JSON.stringify({ value: await (${call}) });
      } catch (error) {
        return JSON.stringify({ thrown: String(error) + '\\n' + (error?.stack ?? '') });
      }
    })()`);
    const { value, thrown } = JSON.parse(answer);
    if (thrown !== undefined) throw new Error(`The page threw ${thrown}`);
    return value;
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await this.#driver.close();
  }
}
