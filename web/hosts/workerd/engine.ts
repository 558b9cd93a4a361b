// What this folder needs of the engine that runs its objects. durable-object.ts gives that from workerd, and
// testing/ from plain objects.
//
// There are two kinds of object. A grain's has the grain's name, its storage and its alarm. A gateway holds the sockets
// of some clients, and checks their calls. Calls travel between objects on sockets, which are closed when idle, since
// neither end can hibernate while one is open.

import type { AsyncContext } from '../../platform/ambient.js';
import type { Platform } from '../../platform/platform.js';
import type { Dial, Socket } from '../../remote/socket.js';
import type { ServerApp } from './app.js';

/** The part of a Durable Object's storage that is used. Whatever is written between two awaits is stored as one. */
export interface Disk {
  readonly kv: {
    get(key: string): unknown;
    put(key: string, value: unknown): void;
    /** False if it was not there. */
    delete(key: string): boolean;
    /** In order. `start` is included, and `end` is not. */
    list(options: { start: string; end: string; limit?: number }): Iterable<[string, unknown]>;
  };
  /** Undoes the writes if `run` throws. */
  transactionSync<T>(run: () => T): T;
  setAlarm(at: number): unknown;
  deleteAlarm(): unknown;
}

/** Tells an object that a grain which it has followed may have changed. A gateway also learns for which clients. */
export interface Wake {
  grain: string;
  clients: string[];
}

/** The way to the other objects. */
export interface Objects {
  dialerOf(name: string): Dial;
  /** Resolves once that object has taken it. */
  wake(name: string, wake: Wake): Promise<void>;
}

export interface ObjectHost {
  readonly app: ServerApp;
  readonly env: unknown;
  readonly platform: Platform;
  readonly objects: Objects;
  readonly disk: Disk;
  /** Undefined only under tests in a browser, which has none. */
  readonly asyncContext: AsyncContext<unknown> | undefined;
  isNamed(name: string): boolean;
}

/** All that is known of a client after its gateway has hibernated. */
export interface Attachment {
  /** The names of its gateway, and of itself there. */
  readonly gateway: string;
  readonly id: string;
  /** What `authenticate` gave, encoded. Undefined until then. */
  context?: Uint8Array;
  /** If the session expires: when the connection is closed, on the wall clock. */
  endsAt?: number;
  /** Those that it has been sent and has not read, each with the bytes that it stands for. */
  marks: [mark: string, bytes: number][];
}

/** It outlasts the gateway's memory. */
export interface ClientSocket extends Socket {
  load(): Attachment;
  save(attachment: Attachment): void;
}

/** The first frame on a socket to a grain's object, and the others that are not a responder's. */
export interface ToHome {
  /** `object` is whom to wake, if anyone. A gateway also says for which client it calls, and with what context. */
  hello: [grain: string, object?: string, client?: string, context?: Uint8Array];
  sleep: [id: number];
  /** The caller has the result of this transaction. */
  forget: [id: string];
}

export interface FromHome {
  /** The call gets no reply. A `Wake` will stand for that, even if both objects have hibernated by then. */
  asleep: [id: number];
}

/** A socket between objects is closed once it has had no use for this long. */
export const LINGER_MS = 2000;
