import { GrainmillError } from '../../base/error.js';
import { Fifo } from '../../base/fifo.js';
import { within } from '../../platform/countdown.js';
import type { Manifest } from '../../protocol/manifest.js';
import { type Answers, type Boot, listen, post } from '../control.js';
import type { PagePlatform, WorkerPort } from '../platform.js';
import { coreFailed, startFailed } from './start-errors.js';

const HOST_LIMIT_MS = 30_000;
/** Chromium lets a busy worker run on for two seconds after `terminate`. */
const LINGERING_MS = 2500;
const UNCACHED_MS = 50;
/** A lock's release may overtake its worker's last messages, such as that it is storing a reminder. */
const LAST_WORDS_MS = 20;

function loadFailed(event: Event): GrainmillError {
  const { message, filename, lineno, error } = event as ErrorEvent;
  if (message)
    return startFailed(
      `the worker's script failed: ${message}${filename ? ` (${filename}:${lineno})` : ''}`,
      error,
    );
  return startFailed(
    "the worker's script, or one that it imports, did not load. Check that its URL gives JavaScript and not an " +
      "HTML page, that the Worker has { type: 'module' }, and on an isolated page that the script is served with " +
      'the Cross-Origin-Embedder-Policy header too.',
  );
}

const used = new WeakSet<WorkerPort>();

function create(platform: PagePlatform): WorkerPort {
  let worker: WorkerPort;
  try {
    worker = platform.createWorker();
  } catch (cause) {
    throw startFailed(`options.worker threw (${String(cause)}).`, cause);
  }
  if (typeof worker?.terminate !== 'function' || used.has(worker)) {
    throw new GrainmillError(
      'INVALID_OPTION',
      'options.worker must return a new Worker each time it is called.',
    );
  }
  used.add(worker);
  return worker;
}

/** One Web Worker, from its creation to its real end. */
export class PoolWorker {
  readonly port: WorkerPort;
  /** Rejects with START_FAILED or INVALID_OPTION. */
  readonly hosted: Promise<Manifest>;
  /** Aborts when the worker is terminated, and removes every listener on it. */
  readonly signal: AbortSignal;
  readonly createdAt: number;
  id = 0;
  isBooted = false;
  isLost = false;
  readonly #ending = new AbortController();
  readonly #platform: PagePlatform;
  readonly #lock: string;
  readonly #pongs = new Fifo<(answer: never) => void>();
  /** Whether its lock shows its end. It does not with site data blocked, or after Chromium has cleared them. */
  #isLockSeen = false;
  #hasClosed = false;
  /** How often it has answered a ping. */
  pongs = 0;

  constructor(platform: PagePlatform) {
    this.#platform = platform;
    this.#lock = `grainmill worker ${platform.randomId()}`;
    this.createdAt = platform.pacing.now();
    let failure: GrainmillError | undefined;
    try {
      this.port = create(platform);
    } catch (error) {
      // Every way to fail shows in `hosted`.
      failure = error as GrainmillError;
      this.port = Object.assign(new EventTarget(), {
        terminate() {},
        postMessage() {},
      }) as unknown as WorkerPort;
    }
    const { port } = this;
    const { signal } = this.#ending;
    this.signal = signal;
    const answer = new Promise<Manifest>((hosted, reject) => {
      listen(
        port,
        { hosted, invalid: (message) => reject(new GrainmillError('INVALID_OPTION', message)) },
        { signal },
      );
      if (failure) reject(failure);
      const onError = (event: Event) => {
        event.preventDefault();
        reject(loadFailed(event));
      };
      port.addEventListener('error', onError, { signal });
    });
    this.hosted = within(platform.timers, HOST_LIMIT_MS, this.unlessEnded(answer), () => {
      throw startFailed(
        `the worker did not call host() within ${HOST_LIMIT_MS} ms. End its entry with export default host({ grains }). ` +
          'In Safari, an entry with a top-level await may also have thrown unreported.',
      );
    });
  }

  /** A worker that has been terminated answers nothing. */
  unlessEnded<T>(answer: PromiseLike<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const onEnd = () => reject(new GrainmillError('WORKER_LOST', 'The worker ended before it answered.'));
      if (this.signal.aborted) onEnd();
      this.signal.addEventListener('abort', onEnd);
      answer.then(resolve, reject).then(() => this.signal.removeEventListener('abort', onEnd));
    });
  }

  /** The question and its answer keep their places among the posts. */
  ask<Question extends keyof Answers>(question: Question): Promise<Answers[Question]> {
    post(this.port, 'ping', question);
    return this.unlessEnded(new Promise<Answers[Question]>((resolve) => this.#pongs.push(resolve)));
  }

  /** Comes before a boot with no region. */
  async loadPlainSilo(): Promise<void> {
    await this.hosted;
    const answer = new Promise<string | null>((plainLoaded) =>
      listen(this.port, { plainLoaded }, { signal: this.signal }),
    );
    post(this.port, 'loadPlain', null);
    const failure = await this.unlessEnded(answer);
    if (failure) throw startFailed(`a script of the worker did not load (${failure}).`);
  }

  /** `onEnd` is called if the worker ends by itself. */
  async boot(boot: Pick<Boot, 'settings' | 'region'>, onEnd: () => void): Promise<void> {
    const { signal, port } = this;
    const [platform, lock] = [this.#platform, this.#lock];
    const answer = new Promise<{ error: unknown } | null>((booted) => {
      const closing = () => {
        this.#hasClosed = true;
        onEnd();
      };
      const locked = async () => {
        this.#isLockSeen = await this.#isLocked();
        if (!this.#isLockSeen) return;
        this.#whenUnlocked(signal)
          .then(() => platform.pacing.sleep(LAST_WORDS_MS, signal))
          .then(onEnd, () => {});
      };
      const pong = (answer: unknown) => {
        this.pongs++;
        this.#pongs.shift()?.(answer as never);
      };
      listen(port, { booted, closing, locked, pong }, { signal });
    });
    post(port, 'boot', { ...boot, workerId: this.id, lock, clock: platform.readClock() });
    const failure = await this.unlessEnded(answer);
    if (failure) throw coreFailed(failure.error);
    this.isBooted = true;
  }

  /** False also where there are no locks. */
  async #isLocked(): Promise<boolean> {
    const asking = this.#platform.locks?.request(this.#lock, { ifAvailable: true }, (lock) => !lock);
    return (await asking?.catch(() => false)) === true;
  }

  async #whenUnlocked(signal: AbortSignal): Promise<void> {
    await this.#platform.locks?.request(this.#lock, { signal }, () => {});
  }

  terminate(): void {
    // An error that is already on its way must not reach the page as an uncaught one.
    this.port.onerror = (event) => event.preventDefault();
    this.port.terminate();
    // The default reason has a stack, which would keep the whole runtime alive.
    this.#ending.abort(null);
  }

  /** After `terminate`, which a busy worker may outlive by seconds. Rejects if `signal` aborts first. */
  async whenEnded(signal: AbortSignal): Promise<void> {
    const { pacing } = this.#platform;
    const unlocked = () => this.#whenUnlocked(signal);
    // A worker that was stuck from its first turn holds its lock, but has had no chance to say so.
    if (this.#isLockSeen || (await this.#isLocked()))
      // A page that is entering the back/forward cache is refused locks. Its timers run once it is back.
      await unlocked().catch(() => pacing.sleep(UNCACHED_MS, signal).then(unlocked));
    else if (this.isBooted && !this.#hasClosed) await pacing.sleep(LINGERING_MS, signal);
  }
}
