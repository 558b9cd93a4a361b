// References for the app's own Worker, whose calls go straight to their grains' objects.

import { GrainmillError } from '../../base/error.js';
import type { Target } from '../../calls/reference.js';
import type { Ref } from '../../calls/types.js';
import type { ClientCall } from '../../client/call.js';
import { Client, type ClientPlatform } from '../../client/client.js';
import { choices } from '../../protocol/manifest.js';
import { nameOfGrain } from '../../remote/socket.js';
import { rulesOf, type ServerApp } from './app.js';
import type { Objects } from './engine.js';
import { type Dialer, OutgoingLine } from './outgoing.js';

export class DirectClient extends Client {
  readonly #types: string[];
  readonly #dialer: Dialer;

  constructor(app: ServerApp, platform: ClientPlatform, objects: Objects) {
    const { errors, classes, filters } = app.options;
    super(platform, { errors, classes, filters });
    this.#types = app.hosted.manifest.grains.map(({ name }) => name);
    this.#dialer = { thread: this, timers: platform.timers, objects, lingerMs: 0, lines: new Map() };
    this.lanes.open(rulesOf(app.hosted.manifest.grains), platform.wallClock());
  }

  override reference(typeName: string, key: string): Ref {
    if (this.#types.includes(typeName)) return super.reference(typeName, key);
    throw new GrainmillError(
      'NOT_FOUND',
      `No grain type named ${String(typeName)} was given to serve(). ${choices(this.#types)}`,
    );
  }

  close(): void {
    const error = this.end();
    for (const line of this.#dialer.lines.values()) line.end(() => error);
  }

  forget({ type, key }: Target, id: string): void {
    this.#dialer.lines.get(nameOfGrain(type.name, key))?.forget(id);
  }

  forward(call: ClientCall): void {
    const name = nameOfGrain(call.target.type.name, call.target.key);
    (this.#dialer.lines.get(name) ?? new OutgoingLine(this.#dialer, name)).forward(call);
  }
}
