// A movable grain's luggage: what it takes to another worker beside its mailbox.

import { isObserver } from '../calls/observers.js';
import { referenceExporter } from '../calls/reference.js';
import { decode, type Encoded, type Exporter, encode, type Importer } from '../codec/index.js';
import { OBSERVER, type ObserverToken, type Token } from '../protocol/envelope.js';
import { OUT_OF_BAND } from '../protocol/header.js';
import type { Activation } from './activation.js';
import { type SavedTimer, timersOf } from './timers.js';

/** A grain that has just arrived is not moved for balance until it has had this long. */
const SETTLING_MS = 20;

interface MigrationState {
  state: unknown;
  timers: SavedTimer[];
  revision: string | undefined;
  fromWorkerId: number;
}

/** False if the grain must stay after all. */
export function moveAway(activation: Activation): boolean {
  const { worker, label } = activation;
  const extras = activation.extend();
  const standIns: ObserverToken[] = [];
  const exporter: Exporter = {
    exportValue(value) {
      const mayTravel = isObserver(value) && (value.signal.aborted || extras.heldObservers?.has(value));
      if (!mayTravel) return referenceExporter.exportValue(value);
      const token = worker.observers.export(value, activation);
      standIns.push(token);
      return token;
    },
  };
  const luggage: MigrationState = {
    state: activation.instance?.state,
    timers: extras.timers?.save() ?? [],
    revision: extras.stored?.revision,
    fromWorkerId: worker.workerId,
  };
  let encoded: Encoded;
  try {
    encoded = encode(luggage, 'this', worker.errors, exporter);
  } catch (error) {
    extras.isStuck = true;
    worker.reportError(`${label} is movable, but stays on its worker from now on`, [label], error);
    return false;
  }
  const parcel = worker.messenger.goesOutOfBand(encoded)
    ? worker.messenger.outOfBand.hold(encoded)
    : undefined;
  const packet = parcel === undefined ? encoded : encode(parcel, 'parcel', worker.errors);
  if (!worker.core.handOver(activation.entry, parcel === undefined ? 0 : OUT_OF_BAND, packet)) {
    if (parcel !== undefined) worker.messenger.outOfBand.drop(parcel);
    extras.settledAt = worker.platform.pacing.now() + SETTLING_MS;
    worker.dispatcher.recallAgainLater();
    return false;
  }
  for (const token of standIns) worker.observers.leave(token, activation);
  return true;
}

/** Restores what the grain brought. If it must wait, the promise says whether that arrived. */
export function unpackLuggage(activation: Activation): Promise<boolean> | undefined {
  const { worker, instance, label } = activation;
  const { core } = worker;
  const extras = activation.extend();
  const message = core.migrationStateOf(activation.entry);
  const importer: Importer = {
    importValue(value) {
      const token = value as Token;
      return token[0] === OBSERVER
        ? worker.observers.import(token, activation)
        : worker.importReference(token, activation);
    },
  };
  const unpack = () => {
    const luggage = worker.messenger.read(
      core.flagsOf(message),
      core,
      core.payloadOf(message),
      importer,
    ) as MigrationState;
    if (instance && (luggage.state !== undefined || 'state' in instance)) instance.state = luggage.state;
    if (extras.stored) extras.stored.revision = luggage.revision;
    if (luggage.timers.length > 0 || extras.timers) timersOf(activation).restore(luggage.timers);
    extras.settledAt = worker.platform.pacing.now() + SETTLING_MS;
    worker.recorder.migration(activation, worker.platform.pacing.now(), luggage.fromWorkerId);
  };
  if (core.flagsOf(message) !== OUT_OF_BAND) {
    unpack();
    return undefined;
  }
  const parcel = decode(core, core.payloadOf(message), worker.errors) as number;
  const arrival = new Promise<void>((resolve) => {
    if (worker.messenger.outOfBand.fetch(parcel, resolve)) resolve();
  });
  return arrival.then(unpack).then(
    () => true,
    async (error) => {
      const message = `The memory of ${label} was lost on its way to another worker, so it starts afresh.`;
      worker.report({ kind: 'worker-lost', message, grains: [label], error });
      await extras.stored?.load();
      return false;
    },
  );
}
