import { GrainmillError } from '../base/error.js';
import type { CallbackUses } from '../calls/callback-outcomes.js';
import { asTurn, type CallingActivation, type Cause } from '../calls/calling-activation.js';
import { decode, type Importer } from '../codec/index.js';
import type { Delivery } from './mailbox.js';
import type { ServingThread } from './serving.js';
import { refreshOnRead } from './signal-argument.js';

interface Tied extends Importer, Cause {
  readonly ticket: object | undefined;
  readonly isCancelled: boolean;
  readonly label: string;
}

/** What ties a started call to its caller, beside its reply: signals, and questions to callbacks. */
export class CallTies {
  onChange: (() => void) | undefined;
  callbackUses: CallbackUses | undefined;
  readonly #thread: ServingThread;
  readonly #delivery: Delivery;
  readonly #call: Tied;
  readonly #from: CallingActivation;
  readonly #controllers: AbortController[] = [];
  readonly #questions = new Set<() => void>();
  #abortsRead = 0;
  #isClosed = false;

  constructor(thread: ServingThread, delivery: Delivery, call: Tied, from: CallingActivation) {
    this.#thread = thread;
    this.#delivery = delivery;
    this.#call = call;
    this.#from = from;
    thread.watched.set(delivery.handle, () => {
      // A transaction lets only its own turns run.
      if (this.#controllers.length > 0) asTurn(from, () => this.readAborts(), call.ticket && call);
      if (call.isCancelled) for (const giveUp of this.#questions) giveUp();
      this.onChange?.();
    });
  }

  signal(index: number): AbortSignal {
    const controller = new AbortController();
    this.#controllers[index] = controller;
    return refreshOnRead(controller.signal, () => this.readAborts());
  }

  readAborts(): void {
    if (this.#isClosed) return;
    const aborts = this.#delivery.aborts();
    const unread = aborts.slice(0, aborts.length - this.#abortsRead);
    this.#abortsRead = aborts.length;
    for (const [source, offset] of unread) {
      // A listener may have ended the call, whose bytes are then no longer its own.
      if (this.#isClosed) return;
      const [index, reason] = decode(source, offset, this.#thread.codec, this.#call) as [number, unknown];
      this.#controllers[index]?.abort(reason);
    }
  }

  abortSignals(): void {
    this.readAborts();
    for (const controller of this.#controllers) controller?.abort();
  }

  /** `send` gets the question's id. The code that awaits the answer resumes in a turn of its own. */
  ask(send: (id: number) => void): Promise<unknown> {
    const from = this.#from;
    const { cause } = from.requests;
    const { pendingAnswers } = this.#thread;
    const isOver = this.#isClosed || this.#call.isCancelled;
    const asked = new Promise((resolve, reject) => {
      const id = pendingAnswers.nextId();
      const settle = (hasFailed: boolean, value: unknown) => {
        pendingAnswers.delete(id);
        this.#questions.delete(giveUp);
        const resume = () => {
          (hasFailed ? reject : resolve)(value);
          from.release(cause);
        };
        asTurn(from, resume, cause);
      };
      const giveUp = () => {
        // A grain that did not await it has done nothing wrong.
        queueMicrotask(() => asked.catch(() => {}));
        const message = `A callback of ${this.#call.label} gave no answer: that call has ended, or its caller has left.`;
        settle(true, new GrainmillError(this.#thread.stage ? 'STOPPED' : 'INVALID_OPERATION', message));
      };
      if (!isOver) send(id);
      from.retain(cause);
      this.#questions.add(giveUp);
      pendingAnswers.set(id, (read) => {
        try {
          const [value, hasFailed] = read(this.#call) as [unknown, boolean];
          settle(hasFailed, value);
        } catch (error) {
          settle(true, error);
        }
      });
      if (isOver) giveUp();
    });
    return asked;
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#thread.watched.delete(this.#delivery.handle);
    for (const giveUp of this.#questions) giveUp();
  }
}
