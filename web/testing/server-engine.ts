// Stands for workerd in one thread. Each object is a simulated thread, so it can be ended at any moment, and a seed
// decides the order in which objects and clients take their steps. Sockets, storage and alarms outlast an object as
// they do in the engine.

import { Fifo } from '../base/fifo.js';
import type { ServerApp } from '../hosts/workerd/app.js';
import type { Attachment, ClientSocket, Disk, ObjectHost, Objects } from '../hosts/workerd/engine.js';
import { Gateway } from '../hosts/workerd/gateway.js';
import { Home } from '../hosts/workerd/home.js';
import { createAsyncContext, randomId } from '../platform/ambient.js';
import { Timer } from '../platform/timer-queue.js';
import type { Socket, SocketListener } from '../remote/socket.js';
import { MemoryDisk } from './memory-disk.js';
import type { TaskQueue } from './scheduler.js';
import { type Machine, SimulatedThread } from './thread.js';

const GATEWAYS = 2;

export class PlainThread extends SimulatedThread {
  /** Sockets to other objects that it has open, which keep it awake. */
  sockets = 0;
  readonly #report: (error: unknown) => void;

  constructor(machine: Machine, report: (error: unknown) => void) {
    super(machine);
    this.#report = report;
  }

  reportError(error: unknown): void {
    if (!this.hasEnded) this.#report(error);
  }
}

interface Instance {
  readonly thread: PlainThread;
  readonly host: ObjectHost;
  home?: Home;
  gateway?: Gateway;
}

/** One socket. What is on its way arrives before the news that it has closed, unless it is cut. */
export class SimulatedSocket {
  readonly listeners: [SocketListener?, SocketListener?] = [];
  readonly #machine: Machine;
  readonly #queues: [TaskQueue, TaskQueue] = [new Fifo(), new Fifo()];
  #state: 'open' | 'closed' | 'cut' = 'open';

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  end(side: 0 | 1): Socket {
    const other = side === 0 ? 1 : 0;
    const send: Socket['send'] = (message) => {
      const data = typeof message === 'string' ? message : message.buffer;
      const arrive = () => this.#state !== 'cut' && this.listeners[other]?.onMessage(data);
      if (this.#state === 'open') this.#machine.scheduler.post(arrive, this.#queues[other]);
    };
    return { send, close: () => this.close() };
  }

  close(isCut = false): void {
    if (this.#state === 'open')
      for (const side of [0, 1] as const)
        this.#machine.scheduler.post(() => this.listeners[side]?.onClosed(), this.#queues[side]);
    if (this.#state !== 'cut') this.#state = isCut ? 'cut' : 'closed';
  }
}

export class SimulatedEngine {
  readonly machine: Machine;
  readonly disks = new Map<string, MemoryDisk>();
  readonly instances = new Map<string, Instance>();
  /** The engine's own: it rings the alarms. */
  readonly thread: PlainThread;
  readonly #app: ServerApp;
  readonly #env: unknown;
  readonly #asyncContext = createAsyncContext();
  readonly #clients = new Map<string, [ClientSocket, SimulatedSocket]>();

  constructor(machine: Machine, app: ServerApp, env: unknown) {
    this.machine = machine;
    this.#app = app;
    this.#env = env;
    this.thread = this.newThread();
  }

  newThread(): PlainThread {
    const report = (error: unknown) =>
      this.#app.report({ kind: 'unhandled-error', message: 'Uncaught error.', grains: [], error });
    return new PlainThread(this.machine, report);
  }

  #diskOf(name: string): MemoryDisk {
    const known = this.disks.get(name);
    if (known) return known;
    const ring = () => this.thread.post(() => void this.#homeOf(name).ring());
    const disk = new MemoryDisk(new Timer(this.thread.timers, ring, true));
    this.disks.set(name, disk);
    return disk;
  }

  #instanceOf(name: string): Instance {
    const known = this.instances.get(name);
    if (known) return known;
    const thread = this.newThread();
    const disk: Disk = this.#diskOf(name).seenBy(thread);
    const host: ObjectHost = {
      app: this.#app,
      env: this.#env,
      platform: thread,
      objects: this.objectsFor(thread),
      disk,
      asyncContext: this.#asyncContext,
      isNamed: (other) => other === name,
    };
    const instance = { thread, host };
    this.instances.set(name, instance);
    thread.onEnd(() => this.instances.delete(name));
    return instance;
  }

  #homeOf(name: string): Home {
    const instance = this.#instanceOf(name);
    instance.home ??= new Home(instance.host);
    return instance.home;
  }

  #gatewayOf(name: string): Gateway {
    const instance = this.#instanceOf(name);
    instance.gateway ??= new Gateway(instance.host, (id) => this.#clients.get(id)?.[0]);
    return instance.gateway;
  }

  /** Runs `act` in a later task, unless the thread that asks has ended by then. */
  #request<T>(thread: PlainThread, act: () => T): Promise<T> {
    return new Promise((resolve) =>
      thread.post(() => this.thread.hasEnded || resolve((async () => act())())),
    );
  }

  objectsFor(thread: PlainThread): Objects {
    const attach = (socket: SimulatedSocket, side: 0 | 1, owner: PlainThread, listener: SocketListener) => {
      owner.sockets++;
      owner.onEnd(() => socket.close());
      socket.listeners[side] = {
        onMessage: (data) => owner.hasEnded || listener.onMessage(data),
        onClosed() {
          owner.sockets--;
          if (!owner.hasEnded) listener.onClosed();
        },
      };
    };
    return {
      dialerOf: (name) => (listener) =>
        this.#request(thread, () => {
          const socket = new SimulatedSocket(this.machine);
          attach(socket, 1, this.#instanceOf(name).thread, this.#homeOf(name).accept(socket.end(1)));
          attach(socket, 0, thread, listener);
          return socket.end(0);
        }),
      wake: (name, wake) =>
        this.#request(thread, () =>
          (wake.clients.length > 0 ? this.#gatewayOf(name) : this.#homeOf(name)).noteWake(wake),
        ),
    };
  }

  /** The client has the end 0. */
  accept(request: Request): SimulatedSocket {
    const name = `gateway ${this.machine.scheduler.random.below(GATEWAYS)}`;
    const id = randomId();
    const socket = new SimulatedSocket(this.machine);
    let attachment: Attachment;
    const client: ClientSocket = {
      ...socket.end(1),
      load: () => structuredClone(attachment),
      save(next) {
        attachment = structuredClone(next);
      },
    };
    this.#clients.set(id, [client, socket]);
    socket.listeners[1] = {
      onMessage: (data) => this.#gatewayOf(name).receive(client, data),
      onClosed: () => this.#clients.delete(id) && this.#gatewayOf(name).noteClosed(client),
    };
    this.#gatewayOf(name).accept(client, request, name, id);
    return socket;
  }

  /** Drops the objects that have no timer and no socket to another, as the engine does after some seconds. */
  evictIdle(): void {
    for (const { thread } of [...this.instances.values()])
      if (thread.sockets === 0 && !thread.hasTimer) thread.end();
  }

  /** As SIGKILL and a new start. */
  crash(): void {
    for (const [, socket] of this.#clients.values()) socket.close(true);
    this.#clients.clear();
    for (const { thread } of [...this.instances.values()]) thread.end();
    for (const disk of this.disks.values()) disk.resumeAlarm();
  }

  stop(): void {
    this.thread.end();
    this.crash();
    // In Node it slows every promise for as long as it is on.
    this.#asyncContext?.disable();
  }
}
