// Workers do the reading and writing, but a clear, an import or a new reminder concerns every worker of every tab.
// So the page asks one worker to do it, which tells the other tabs. The page passes all news on to its own workers.

import { aString, checkOptions } from '../../base/options.js';
import { madeBeforeClear } from '../../calls/call-errors.js';
import { Timer } from '../../platform/timer-queue.js';
import type { Erasures } from '../../protocol/settings.js';
import { readExport } from '../../storage/export-reader.js';
import { ImportReader } from '../../storage/import-reader.js';
import { ReminderClock } from '../../storage/reminder-clock.js';
import type { ExportedGrain, StorageChange } from '../../storage/types.js';
import { type Posts, post } from '../control.js';
import type { Channel } from '../platform.js';
import type { PageEndpoint } from '../pool/page-endpoint.js';
import { type StorageNews, storageChannel } from '../storage-news.js';

const KEYS_MS = 10;

function isChange(data: unknown[]): data is StorageChange {
  return (
    typeof data[1] === 'string' &&
    (data[0] === 'cleared' || (data[0] === 'imported' && Array.isArray(data[2])))
  );
}

export class Saving {
  readonly #endpoint: PageEndpoint;
  readonly #reminders: ReminderClock;
  readonly #keysPause: Timer;
  #hasNewKeys = false;
  readonly #channel: Channel | undefined;
  /** Resolves when this page's latest clear has ended. Undefined if none is under way. */
  #clearing: Promise<void> | undefined;

  constructor(endpoint: PageEndpoint) {
    const { platform, settings, ending } = endpoint;
    this.#endpoint = endpoint;
    this.#reminders = new ReminderClock(endpoint);
    this.#keysPause = new Timer(platform.pacing, () => this.#hasNewKeys && this.announceKeys(), true);
    if (ending.signal.aborted) return;
    const channel = platform.openChannel(storageChannel(settings.name));
    channel.onmessage = ({ data }) => Array.isArray(data) && this.#hear(data);
    ending.signal.addEventListener('abort', () => channel.close());
    this.#channel = channel;
    const askForChanges = () => this.#tellTabs(['joined']);
    endpoint.onAdmit.push(askForChanges);
    if (endpoint.workers.size > 0) askForChanges();
  }

  /** Any script of the origin can post anything. */
  #hear(news: unknown[]): void {
    const { id, clears, epoch } = this.#endpoint.settings;
    const [kind, detail, change] = news;
    if (kind === 'due' && typeof detail === 'number') this.#reminders.noteDue(detail);
    else if (kind === 'keys') this.#tellWorkers('keys', null);
    else if (kind === 'changing' && typeof detail === 'string' && Array.isArray(change) && isChange(change))
      this.#tellWorkers('changing', [kind, detail, change]);
    else if (news.at(-1) === id || !isChange(news)) return;
    else if (news[0] === 'imported') this.#tellWorkers('storage', news);
    else if (news[1] !== epoch) this.noteErasures({ clears: clears + 1, epoch: news[1] });
  }

  #tellTabs(news: StorageNews): void {
    if (!this.#endpoint.isClosed) this.#channel?.postMessage(news);
  }

  #tellWorkers<Topic extends keyof Posts>(topic: Topic, body: Posts[Topic]): void {
    for (const { port } of this.#endpoint.workers) post(port, topic, body);
  }

  /** Resolves when the workers have read what they were told, so that no call can reach the old state. */
  async #whenTold(): Promise<void> {
    await Promise.allSettled([...this.#endpoint.workers].map((worker) => worker.ask('nothing')));
  }

  announceDue(at: number): void {
    this.#reminders.noteDue(at);
    this.#tellTabs(['due', at]);
  }

  /** At once, and then at most once in each `KEYS_MS`, since an app may make thousands of grains in a row. */
  announceKeys(): void {
    this.#hasNewKeys = this.#keysPause.isSet;
    if (this.#hasNewKeys || this.#endpoint.isClosed) return;
    this.#tellWorkers('keys', null);
    this.#tellTabs(['keys']);
    this.#keysPause.set(KEYS_MS);
  }

  async *keys(type: string, options: { prefix?: string } = {}): AsyncGenerator<string> {
    checkOptions('options', options, { prefix: aString });
    // Only to refuse a type that is not hosted.
    this.#endpoint.reference(type, '', undefined);
    const { prefix = '' } = options;
    for (let first: string | undefined = prefix; first !== undefined; ) {
      if (this.#clearing) await this.#clearing;
      const [keys, next] = (await this.#endpoint.system('keys', type, prefix, first)) as [string[], string?];
      yield* keys;
      first = next;
    }
  }

  async *export(): AsyncGenerator<ExportedGrain> {
    const clears = this.#endpoint.caller.clearsOf();
    if (this.#clearing) await this.#clearing;
    yield* readExport(this.#endpoint, clears);
  }

  async import(grains: Iterable<ExportedGrain> | AsyncIterable<ExportedGrain>): Promise<void> {
    const reader = new ImportReader(grains, this.#endpoint.codec);
    const clears = this.#endpoint.caller.clearsOf();
    if (this.#clearing) await this.#clearing;
    const importing = this.#endpoint.system('import', () => reader.nextPart(), clears);
    const [revision, dueAt] = (await importing.catch((error) => reader.abandon(error))) as [string, number];
    if (dueAt < Infinity) this.announceDue(dueAt);
    this.#tellWorkers('storage', ['imported', revision, reader.labels]);
    await this.#whenTold();
  }

  /** Calls that are made from now on carry the next count, so persistent grains hold them until the clear has ended. */
  clear(): Promise<void> {
    const endpoint = this.#endpoint;
    const clears = endpoint.caller.clearsOf() + 1;
    endpoint.caller.clearing = clears;
    const clear = async () => {
      let outcome: Erasures = { clears, epoch: undefined };
      try {
        outcome = (await endpoint.system('clear', clears)) as Erasures;
      } finally {
        this.noteErasures(outcome);
        if (this.#clearing === ended) this.#clearing = undefined;
      }
      await this.#whenTold();
    };
    // One after another, or an earlier one could erase what was written after a later one.
    const cleared = this.#clearing?.then(clear) ?? clear();
    const ended: Promise<void> = cleared.catch(() => {});
    this.#clearing = ended;
    this.#forget();
    return cleared;
  }

  /** For what a worker has found, or another tab has said. */
  noteErasures({ clears, epoch }: Erasures): void {
    const { settings, caller } = this.#endpoint;
    const isKnown = clears === settings.clears && (epoch === undefined || epoch === settings.epoch);
    if (clears < settings.clears || isKnown) return;
    const isNews = clears > caller.clearsOf();
    Object.assign(settings, { clears, epoch });
    this.#tellWorkers('erasures', { clears, epoch });
    if (isNews) this.#forget();
  }

  /** Fails the calls that are out at once. Those that wait in a filter or in the backlog fail when they arrive. */
  #forget(): void {
    const { caller, onClear } = this.#endpoint;
    // Listed first, since an app's listener may make new calls.
    const earlier = [...caller.sent.values()].filter((call) => call.target.type.persists && !call.isSettled);
    for (const listener of [...onClear]) listener();
    for (const call of earlier) caller.abandon(call, madeBeforeClear(call.label));
  }
}
