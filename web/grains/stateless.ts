// A worker's visit to the shared mailbox of a stateless grain, or of a scheduler's tasks.

import { GrainmillError } from '../base/error.js';
import { encode } from '../codec/index.js';
import { type Address, PRIVATE, THROWN } from '../core/index.js';
import type { TypeInfo } from '../protocol/manifest.js';
import { ACTIVE, Activation, NEW } from './activation.js';
import { isHoldingCalls } from './departure.js';
import { hold, takeFresh, takeWaiting } from './intake.js';
import type { WorkerEndpoint } from './worker-endpoint.js';

function createActivation(worker: WorkerEndpoint, type: TypeInfo, key: string): Activation | undefined {
  const group: Address = { type, key, entry: 0, generation: 0 };
  if (!worker.core.resolve(group, PRIVATE)) return undefined;
  const activation = new Activation(worker, type, key, group.entry);
  activation.extend().mailbox = { type, key, entry: 0, generation: 0 };
  worker.statelessActivations(type).set(key, activation);
  activation.wake();
  return activation;
}

/** Takes at most one call, and gives the mailbox back. Returns the activation that now holds the call. */
export function visitShared(worker: WorkerEndpoint, entry: number): Activation | undefined {
  const { core } = worker;
  const type = worker.types[core.typeOf(entry)] as TypeInfo;
  const key = core.keyOf(entry);
  let activation = worker.statelessActivations(type).get(key);
  if (!activation) {
    const call = core.peekAny(entry);
    activation = call === 0 ? undefined : createActivation(worker, type, key);
    if (!activation) {
      if (call !== 0 && core.wasm.ownerStart(entry, call)) {
        const message = `The shared region has no room to activate ${type.name}/${key}. Raise memoryBytes.`;
        worker.reply(call, THROWN, encode(new GrainmillError('OVERLOADED', message), 'error', worker.errors));
      }
      if (!core.wasm.ownerRetire(entry)) core.wasm.ownerRelease(entry, false);
      return undefined;
    }
  }
  const extras = activation.extend();
  const mailbox = extras.mailbox as Address;
  mailbox.entry = entry;
  mailbox.generation = core.generationOf(entry);

  const { phase, leaving } = activation;
  const isLeavingNow = leaving === 'requested' && activation.hasServed && activation.requests === 0;
  const isStaying =
    phase === NEW || (phase === ACTIVE && !isLeavingNow && !(leaving && isHoldingCalls(activation)));
  const isReady = isStaying && !activation.taken?.length;
  const request =
    (isReady ? takeWaiting(activation, entry) : undefined) ??
    takeFresh(activation, entry, isReady ? 'any' : phase <= ACTIVE ? 'stuck' : 'none');
  if (request) {
    hold(request);
  } else if (core.waitingCount(entry) > 0) {
    extras.hasRefused = true;
    core.wasm.ownerRefuse(entry);
  }
  core.wasm.ownerRelease(entry, false);
  return request && activation;
}
