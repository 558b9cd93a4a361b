// One client that has been let in, at its gateway: its calls on their way to their grains, and what they count for
// against its limits. Nothing here outlasts the calls, so a gateway whose clients are idle can hibernate.

import { GrainmillError } from '../../base/error.js';
import { naming } from '../../calls/call-errors.js';
import type { RequestContext } from '../../calls/types.js';
import { decode, decodeCopy, encode, type Source, toCopy } from '../../codec/index.js';
import { Timer } from '../../platform/timer-queue.js';
import type { FrameOf, ToForwarder, ToResponder, WireValue } from '../../remote/frames.js';
import { disconnected } from '../../remote/line.js';
import { ALL_INLINE, readFrames } from '../../remote/socket.js';
import { apply, type Judge, type Verdict } from './admission.js';
import type { ServerApp } from './app.js';
import { type ClientFrame, grainNamed, readValue } from './client-frames.js';
import type { ClientOutlet } from './client-outlet.js';
import { type Attachment, type FromHome, LINGER_MS, type ObjectHost } from './engine.js';
import { type Passing, Route } from './route.js';

export class Session implements Judge {
  readonly app: ServerApp;
  readonly reportError: Judge['reportError'];
  readonly #host: ObjectHost;
  readonly #attachment: Attachment;
  readonly #outlet: ClientOutlet;
  readonly #calls = new Map<number, Passing>();
  readonly #routes = new Map<string, Route>();
  /** By id, the routes that an observer has been sent on. */
  readonly #observers = new Map<number, Set<Route>>();
  /** Each grain numbers its questions to callbacks for itself. The client is given these numbers instead. */
  readonly #tickets = new Map<number, [call: Passing, ticket: number]>();
  /** Routes that have become idle since the last sweep, and before it. */
  #idle: [Set<Route>, Set<Route>] = [new Set(), new Set()];
  readonly #sweeper: Timer;
  /** It is set only while there are routes, since a timer keeps the gateway awake. */
  readonly #expiry: Timer;
  #lastTicket = 0;
  #bytes = 0;
  #subscriptions = 0;
  /** Calls that were cancelled while `authorize` ran, which count until it has ended. */
  #orphans = 0;

  constructor(
    host: ObjectHost,
    attachment: Attachment,
    outlet: ClientOutlet,
    reportError: Judge['reportError'],
    onExpired: () => void,
  ) {
    this.app = host.app;
    this.reportError = reportError;
    this.#host = host;
    this.#attachment = attachment;
    this.#outlet = outlet;
    this.#sweeper = new Timer(host.platform.timers, () => this.#sweep(), true);
    this.#expiry = new Timer(host.platform.timers, onExpired, true);
  }

  readContext(): RequestContext {
    return decodeCopy({ bytes: this.#attachment.context as Uint8Array }, this.app.codec) as RequestContext;
  }

  // From the client.

  /** Throws for what no client of this release would send. `isTooFast` refuses a call. */
  receive(frame: ClientFrame, bytes: number, isTooFast: boolean): void {
    if (frame[0] === 'call') this.#call(frame, bytes, isTooFast);
    else if (frame[0] === 'read') this.#outlet.noteRead(frame[1]);
    else if (frame[0] === 'unobserve') this.#unobserve(frame[1]);
    else if (frame[0] === 'forget') this.#routes.get(frame[1])?.send(['forget', frame[2]]);
    else if (frame[0] === 'answer') this.#answer(frame);
    else if (frame[0] === 'hello') throw new Error('It said hello twice.');
    else this.#change(frame, bytes);
  }

  #call(frame: ['call', ...ToResponder['call']], bytes: number, isTooFast: boolean): void {
    const [, id, name, methodName, args, details] = frame as [
      string,
      number,
      string,
      string,
      WireValue,
      ToResponder['call'][4],
    ];
    if (this.#calls.has(id)) throw new Error('Two calls have one id.');
    const known = this.#routes.get(name);
    const grain = known?.grain ?? grainNamed(name);
    const label = `${grain[0]}/${grain[1]}.${methodName}`;
    const { limits } = this.app;
    const check = (isWithin: boolean, limit: keyof typeof limits, what: string) => {
      if (isWithin) return;
      const cause = `this connection is at its limit of ${limits[limit]} ${what}. Slow down, or raise limits.${limit} on the server`;
      throw new GrainmillError('OVERLOADED', `Call to ${label} was refused: ${cause}.`);
    };
    try {
      check(!isTooFast, 'rate', 'frames a second');
      check(this.#calls.size + this.#orphans < limits.calls, 'calls', 'calls with no answer yet');
      check(this.#bytes + bytes <= limits.callBytes, 'callBytes', 'bytes of arguments with no answer yet');
      check(known !== undefined || this.#hasRoomForRoute(), 'grains', 'grains in use');
      const { method, observers, decide } = apply(this, grain, methodName, args, details);
      const isSubscription = method.isStream || details?.digest !== undefined;
      const added =
        Number(isSubscription) + [...observers].filter((each) => !known?.observers.has(each)).length;
      check(
        this.#subscriptions + added <= limits.subscriptions,
        'subscriptions',
        'live values, streams and observers',
      );
      const route = known ?? this.#newRoute(name, grain);
      const call: Passing = {
        id,
        label,
        route,
        isSubscription,
        observers: [],
        bytes,
        verdict: 'awaited',
        held: [],
      };
      this.#admit(call, observers);
      route.send(['call', id, 0, methodName, args, details], call);
      const verdict = decide();
      if (verdict instanceof Promise) void verdict.then((late) => this.#conclude(call, late));
      else this.#conclude(call, verdict);
    } catch (error) {
      this.#fail(id, error instanceof GrainmillError ? naming(label, error) : this.#unreadable(label, error));
    }
  }

  #unreadable(label: string, error: unknown): GrainmillError {
    this.reportError(`The arguments of a client's call to ${label} could not be read`, error);
    return new GrainmillError('NOT_COPYABLE', `${label}: the server could not read the arguments.`);
  }

  #admit(call: Passing, observers: Set<number>): void {
    const { route } = call;
    this.#calls.set(call.id, call);
    this.#bytes += call.bytes;
    this.#subscriptions += Number(call.isSubscription);
    route.add(call);
    for (const id of observers) {
      const routed = route.observers.get(id) ?? { id, uses: 0 };
      call.observers.push(routed);
      if (routed.uses++ > 0) continue;
      route.observers.set(id, routed);
      this.#observers.set(id, (this.#observers.get(id) ?? new Set()).add(route));
      this.#subscriptions++;
    }
  }

  #conclude(call: Passing, verdict: Verdict): void {
    if (call.verdict === 'refused') {
      this.#orphans--;
      this.#bytes -= call.bytes;
      return;
    }
    call.verdict = verdict ? 'refused' : 'allowed';
    if (verdict) {
      this.#withdraw(call);
      this.#fail(call.id, verdict);
    }
    call.route.advance();
  }

  /** For a call that has not left. */
  #withdraw(call: Passing): void {
    const { route } = call;
    for (const each of call.observers)
      if (--each.uses === 0 && route.observers.get(each.id) === each) this.#forgetObserver(each.id, route);
    this.#forget(call);
  }

  #fail(id: number, error: unknown): void {
    delete (error as Error).stack;
    this.#outlet.send('reply', id, true, toCopy(encode(error, 'error', ALL_INLINE)));
  }

  #change(frame: FrameOf<Pick<ToResponder, 'cancel' | 'consume' | 'abort'>>, bytes: number): void {
    const call = this.#calls.get(frame[1]);
    // It may be asleep, and then nobody else would answer.
    if (!call && frame[0] === 'cancel') this.#outlet.send('bounce', frame[1]);
    if (!call) return;
    if (frame[0] === 'cancel' && call.held) {
      this.#leaveToJudge(call);
      this.#withdraw(call);
      this.#outlet.send('bounce', call.id);
      call.route.advance();
      return;
    }
    if (call.held) {
      call.bytes += bytes + 256;
      this.#bytes += bytes + 256;
      if (this.#bytes > 2 * this.app.limits.callBytes) throw new Error('It floods a call that has not left.');
    }
    // A reason that cannot be read is left out: the signal still aborts.
    const isUnreadable = frame[0] === 'abort' && this.#problemWith(frame[3]);
    call.route.send(isUnreadable ? frame.slice(0, 3) : frame, call);
  }

  /** For a call that ends before it has left. */
  #leaveToJudge(call: Passing): void {
    if (call.verdict === 'awaited') {
      this.#orphans++;
      this.#bytes += call.bytes;
    }
    call.verdict = 'refused';
  }

  #problemWith(value: WireValue): GrainmillError | undefined {
    try {
      readValue(value, this.app.codec);
      return undefined;
    } catch (error) {
      return error instanceof GrainmillError ? error : this.#unreadable('a callback', error);
    }
  }

  #answer([, own, hasFailed, value]: ['answer', ...ToResponder['answer']]): void {
    const [call, ticket] = this.#tickets.get(own) ?? [];
    if (!call) return;
    this.#tickets.delete(own);
    call.tickets?.delete(own);
    const problem = this.#problemWith(value);
    call.route.send([
      'answer',
      ticket,
      ...(problem ? [true, { refusal: problem.message }] : [hasFailed, value]),
    ]);
  }

  #unobserve(id: number): void {
    for (const route of this.#observers.get(id) ?? []) {
      // Behind the calls that may bring it.
      route.sendLast(['unobserve', id]);
      this.#forgetObserver(id, route);
    }
  }

  // From the grains.

  #newRoute(name: string, grain: Route['grain']): Route {
    const { gateway, id, context, endsAt } = this.#attachment;
    if (endsAt && !this.#expiry.isSet) this.#expiry.set(endsAt - this.#host.platform.wallClock());
    const route: Route = new Route(this.#host.objects, grain, [name, gateway, id, context], {
      onMessage: (data) => readFrames(data, (source, start, end) => this.#pass(route, source, start, end)),
      onClosed: () => this.#lose(route),
      onFailure: (error) => {
        this.reportError(`The object of ${grain.join('/')} could not be reached`, error);
        this.#lose(route);
      },
    });
    this.#routes.set(name, route);
    return route;
  }

  #pass(route: Route, source: Source, start: number, end: number): void {
    if (this.#routes.get(route.name) !== route) return;
    const frame = decode(source, start, ALL_INLINE) as FrameOf<ToForwarder & FromHome>;
    const [kind, id] = frame;
    const found = this.#calls.get(id);
    const call = found?.route === route ? found : undefined;
    if (kind === 'disposed') this.#forgetObserver(id, route);
    else if (call && (kind === 'reply' || kind === 'bounce' || kind === 'asleep')) this.#forget(call);
    if (call && frame[0] === 'ask') {
      this.#tickets.set(++this.#lastTicket, [call, frame[3]]);
      call.tickets = (call.tickets ?? new Set()).add(this.#lastTicket);
      this.#outlet.send('ask', id, frame[2], this.#lastTicket);
    } else if (kind !== 'asleep') {
      this.#outlet.pass({ bytes: source.bytes, length: end - start }, start);
    }
  }

  /** The grain's object has ended, as it does when new code is deployed. */
  #lose(route: Route): void {
    if (this.#routes.get(route.name) !== route) return;
    for (const call of route.calls) {
      this.#leaveToJudge(call);
      this.#forget(call);
      this.#fail(call.id, disconnected(call.label));
    }
    for (const id of route.observers.keys()) {
      this.#forgetObserver(id, route);
      this.#outlet.send('disposed', id);
    }
    this.#close(route);
  }

  // What ends.

  #forget(call: Passing): void {
    this.#calls.delete(call.id);
    this.#bytes -= call.bytes;
    this.#subscriptions -= Number(call.isSubscription);
    if (call.tickets) for (const ticket of call.tickets) this.#tickets.delete(ticket);
    call.route.calls.delete(call);
    this.#noteUse(call.route);
  }

  #forgetObserver(id: number, route: Route): void {
    if (!route.observers.delete(id)) return;
    const routes = this.#observers.get(id);
    if (routes?.delete(route) && routes.size === 0) this.#observers.delete(id);
    this.#subscriptions--;
    this.#noteUse(route);
  }

  #noteUse(route: Route): void {
    if (!route.isIdle || !this.#routes.has(route.name)) return;
    this.#idle[0].add(route);
    this.#idle[1].delete(route);
    if (!this.#sweeper.isSet) this.#sweeper.set(LINGER_MS / 2);
  }

  #sweep(): void {
    const [recent, old] = this.#idle;
    this.#idle = [new Set(), recent];
    for (const route of old) if (route.isIdle) this.#close(route);
    if (recent.size > 0) this.#sweeper.set(LINGER_MS / 2);
  }

  /** Routes that only linger give way. */
  #hasRoomForRoute(): boolean {
    const isFull = () => this.#routes.size >= this.app.limits.grains;
    for (const idle of isFull() ? this.#idle : []) {
      for (const route of idle) if (route.isIdle) this.#close(route);
      idle.clear();
    }
    return !isFull();
  }

  #close(route: Route): void {
    if (this.#routes.get(route.name) === route) this.#routes.delete(route.name);
    if (this.#routes.size === 0) this.#expiry.clear();
    route.close();
  }

  end(): void {
    this.#sweeper.clear();
    for (const route of this.#routes.values()) this.#close(route);
  }
}
