import { type Remote, wrap } from 'comlink';
import { GrainmillError } from '../base/error.js';
import { within } from '../platform/countdown.js';
import type { PagePlatform, WorkerPort } from '../platform/platform.js';
import { type Boot, type Control, listen } from '../protocol/control.js';
import type { Manifest } from '../protocol/manifest.js';
import { coreFailed, startFailed } from './start-errors.js';

const HOST_LIMIT_MS = 30_000;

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
  readonly control: Remote<Control>;
  /** Rejects with START_FAILED or INVALID_OPTION. */
  readonly hosted: Promise<Manifest>;
  /** Aborts when the worker is terminated, and removes every listener on it. */
  readonly signal: AbortSignal;
  readonly createdAt: number;
  id = 0;
  /** It has been sent `boot`, so it can be told other things too. */
  isBriefed = false;
  isBooted = false;
  isLost = false;
  readonly #ending = new AbortController();
  readonly #platform: PagePlatform;
  readonly #lock: string;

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
    this.control = wrap({
      postMessage: (message, transfer) => port.postMessage(message, transfer as Transferable[]),
      addEventListener: (type, listener) => port.addEventListener(type, listener, { signal }),
      removeEventListener: (type, listener) => port.removeEventListener(type, listener),
    });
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

  /** `onEnd` is called if the worker ends by itself. */
  async boot(boot: Omit<Boot, 'lock' | 'workerId'>, onEnd: () => void): Promise<void> {
    const { signal } = this;
    const locked = () => void this.#platform.whenUnlocked(this.#lock, signal).then(onEnd, () => {});
    listen(this.port, { closing: onEnd, locked }, { signal });
    this.isBriefed = true;
    await this.unlessEnded(this.control.boot({ ...boot, workerId: this.id, lock: this.#lock })).catch(
      (error) => {
        throw coreFailed(error);
      },
    );
    this.isBooted = true;
  }

  terminate(): void {
    // An error that is already on its way must not reach the page as an uncaught one.
    this.port.onerror = (event) => event.preventDefault();
    this.port.terminate();
    // The default reason has a stack, which would keep the whole runtime alive through Comlink's registry.
    this.#ending.abort(null);
  }

  /** After `terminate`, which a busy worker may outlive by seconds. Rejects if `signal` aborts first. */
  async whenEnded(signal: AbortSignal): Promise<void> {
    if (this.isBriefed) await this.#platform.whenUnlocked(this.#lock, signal);
  }
}

const QUICK_LOSS_MS = 1000;

/** How long to wait before replacing a worker: longer each time that one is lost soon after its start. */
export class BackOff {
  #quickLosses = 0;

  after({ createdAt, isBooted }: PoolWorker, now: number): number {
    if (isBooted && now - createdAt > QUICK_LOSS_MS) this.#quickLosses = 0;
    return Math.min((isBooted ? 5 : 100) * 2 ** this.#quickLosses++, isBooted ? 1000 : 5000);
  }
}
