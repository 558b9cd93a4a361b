// A grain's object. It has a silo like a worker's, in which one grain is activated. Calls to any other reach a mailbox
// here too, and are forwarded from there, as those to another tab's grain are.

import type { Activation } from '../../activation/activation.js';
import type { Group } from '../../activation/group.js';
import { overrides } from '../../activation/hooks.js';
import type { Claim } from '../../activation/host.js';
import type { IncomingCall } from '../../activation/mailbox.js';
import { PlainTransport } from '../../activation/plain-transport.js';
import type { Classifier } from '../../activation/request-queue.js';
import { GrainmillError } from '../../base/error.js';
import { RuntimeSender } from '../../calls/runtime-sender.js';
import type { TaskSource } from '../../platform/platform.js';
import { FREE } from '../../protocol/manifest.js';
import { type FrameWriter, nameOfGrain, type Socket, type SocketListener } from '../../remote/socket.js';
import type { StorageCommit } from '../../storage/provider.js';
import { Lines } from '../../transactions/lines.js';
import { Alarm } from './alarm.js';
import { LINGER_MS, type ObjectHost, type Wake } from './engine.js';
import { type HomeView, IncomingLink } from './incoming.js';
import { type Dialer, OutgoingLine } from './outgoing.js';
import { Receipts } from './receipts.js';
import { awaitsEvents, type ServerRunner } from './runner.js';
import { createSilo, MAILBOX_BYTES, type ObjectSilo } from './silo.js';
import { type Sleeper, Sleepers } from './sleepers.js';
import { ObjectStorage } from './storage.js';

/** Calls are forwarded in the order that they came. Their grain decides which may overtake. */
const inOrder: Classifier = { classify: () => FREE, isPermitted: () => false };

const ignore = () => {};
const NO_LOCK = {
  mustWait: () => false,
  isShared: false,
  confirm: () => undefined,
  whenHeard: () => undefined,
  noteEnded: ignore,
};

/** A grain that leaves for its live values' sake would run `onDeactivate`, or miss a timer or an event. */
const mustStay = (activation: Activation) => activation.owesHook || awaitsEvents(activation);

/** Whether its memory may hold what a new activation would not load. */
const hasWritten = ({ requests }: Activation) => (requests as ServerRunner).hasWritten;

function isOnlyWatched({ requests, sender }: Activation): boolean {
  const { writers, readers, free, isBusy, isPinned, hasCalls } = requests.load;
  return (
    writers + readers + free + sender.retained === 0 &&
    !isBusy &&
    !isPinned &&
    !hasCalls &&
    !sender.heldObservers?.size
  );
}

export class Home implements HomeView {
  readonly silo: ObjectSilo;
  readonly storage: ObjectStorage;
  readonly sleepers: Sleepers;
  readonly alarm: Alarm;
  readonly receipts: Receipts;
  readonly links = new Set<IncomingLink>();
  readonly #host: ObjectHost;
  readonly #transport: PlainTransport;
  readonly #unflushed: FrameWriter[] = [];
  readonly #lines = new Map<string, OutgoingLine>();
  /** By grain, the groups that forward. */
  readonly #forwarding = new Map<string, Group>();
  /** The object's own grain: its name once it has been called, and its group while it has one. */
  #name: string | undefined;
  #own: Group | undefined;
  readonly #resting: TaskSource;
  #isRestDue = false;
  #hasNewSleepers = false;
  /** The grain has been activated anew for its live values, and neither a client, the Worker nor the alarm has come since. */
  #isReloaded = false;
  #dialer: Dialer | undefined;

  constructor(host: ObjectHost) {
    this.#host = host;
    this.#transport = new PlainTransport(host.platform.pacing, 1, MAILBOX_BYTES);
    this.#resting = host.platform.taskSource(() => this.#rest());
    this.alarm = new Alarm(host, this);
    this.sleepers = new Sleepers(host, () => this.alarm.set());
    this.storage = new ObjectStorage(host.disk, (commit) => this.#noteCommit(commit));
    this.silo = createSilo(host, this.#transport, this.storage, () => this.#pause());
    this.receipts = new Receipts(this.silo, (name) => this.#isOwn(name));
    if (this.silo.caller.lines) this.silo.caller.lines = new Lines(this.silo.caller, this.receipts);
    this.silo.claims = { attach: (group) => this.#attach(group), stop: ignore };
  }

  get leadBytes(): number {
    return this.#host.app.limits.unreadBytes / 16;
  }

  accept(socket: Socket): SocketListener {
    return new IncomingLink(this, socket);
  }

  // Its own grain, and the others.

  #isOwn(name: string): boolean {
    if (this.#name === undefined && this.#host.isNamed(name)) this.#name = name;
    return name === this.#name;
  }

  #attach(group: Group): Claim & { detach(): void } {
    const name = nameOfGrain(group.type.name, group.key);
    if (!this.#isOwn(name)) {
      this.#forwarding.set(name, group);
      const detach = () => void this.#forwarding.delete(name);
      return { ...NO_LOCK, isHeld: false, forward: () => this.#forward(group, name), detach };
    }
    this.#own = group;
    // A new activation may show something else than the last, if only because its code is newer.
    this.wakeSleepers();
    this.alarm.resumeParked();
    const detach = () => {
      this.#own = undefined;
    };
    return { ...NO_LOCK, isHeld: true, forward: () => false, detach };
  }

  #forward(group: Group, name: string): boolean | 'done' {
    const { silo } = this;
    const call = group.queue.next(inOrder, 'all') as IncomingCall | undefined;
    // The group stays while calls are out, since it is what their callers' time limits ask about.
    if (!call) return this.#lines.get(name)?.grain.out.size || group.queue.hasCalls() ? false : 'done';
    if (call.ticket?.path && !call.ticket.isReading) {
      const message = `A transaction of ${call.ticket.path[0]} cannot call ${call.label}: on a server it covers one grain. Call it through oneWay, which sends it after the commit.`;
      call.refuse(new GrainmillError('INVALID_OPERATION', message));
      return true;
    }
    this.#dialer ??= {
      thread: silo,
      timers: silo.platform.timers,
      objects: this.#host.objects,
      lingerMs: LINGER_MS,
      name: this.#name,
      lines: this.#lines,
      onChange: (grain) => this.#forwarding.get(grain)?.schedule(),
    };
    const line =
      this.#lines.get(name) ??
      new OutgoingLine(this.#dialer, name, new RuntimeSender(silo.permits, group.type, ''));
    line.forward(call);
    return true;
  }

  flushSoon(writer: FrameWriter): void {
    this.#unflushed.push(writer);
    this.silo.wake();
  }

  /** The silo has nothing to do, or lets other tasks run. */
  #pause(): void {
    if (this.#idleActivation && !this.#isRestDue) {
      this.#isRestDue = true;
      this.#resting.request();
    }
    for (const writer of this.#unflushed.splice(0)) writer.flush();
  }

  // Sleep.

  /** One that would leave if no live value followed it. */
  get #idleActivation(): Activation | undefined {
    const activation = this.#own?.activation;
    return activation?.phase === 'draining' && activation.changes?.isWatched ? activation : undefined;
  }

  /** In a task of its own, so that no news of a change is still on its way through microtasks. */
  #rest(): void {
    const activation = this.#idleActivation;
    this.#isRestDue = false;
    if (!activation || !isOnlyWatched(activation) || mustStay(activation) || !this.#transport.park()) return;
    if (hasWritten(activation)) {
      // Its live values first run on what a new activation loads. But if `onActivate` may be what led to the
      // writes, as by a timer, that would go on for ever.
      if (!activation.type.persists || (this.#isReloaded && overrides(activation, 'onActivate'))) return;
      this.#isReloaded = true;
      activation.leave('requested');
      return;
    }
    const links = [...this.links];
    if (!links.every((link) => link.canSleep)) return;
    // Its own calls must sleep first, or it would miss a change in a grain that its live values have read.
    if ([...this.#lines.values()].map((line) => line.putToSleep()).includes(false)) return;
    for (const link of links) link.sleepAll();
    this.#hasNewSleepers = this.#isReloaded = false;
    activation.leave('requested');
  }

  /** Nobody tells a sleeper when this object is dropped. So it takes one early only while that would change nothing. */
  get takesSleepers(): boolean {
    const activation = this.#own?.activation;
    return activation !== undefined && !mustStay(activation) && !hasWritten(activation);
  }

  noteOutsideCall(): void {
    this.#isReloaded = false;
  }

  /** Sleepers that came while the grain was active hear of a change a moment later, when the object may have been lost. */
  #noteCommit(commit: StorageCommit): void {
    this.alarm.noteCommit(commit);
    if (this.#hasNewSleepers) this.wakeSleepers();
  }

  addSleeper(sleeper: Sleeper): void {
    this.#hasNewSleepers = true;
    this.sleepers.add(sleeper);
  }

  wakeSleepers(): void {
    this.#hasNewSleepers = false;
    for (const link of this.links) link.forgetAsleep();
    void this.sleepers.wakeAll();
  }

  /** A grain that this one's live values have read may have changed. */
  noteWake({ grain }: Wake): void {
    this.#lines.get(grain)?.wake();
    this.wakeSleepers();
  }

  ring(): Promise<void> {
    this.noteOutsideCall();
    for (const link of this.links) link.forgetAsleep();
    return this.alarm.ring();
  }
}
