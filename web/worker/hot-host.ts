// A worker's part in hot replacement: see page/hot-swap.ts. Only a dev server loads it.

import type { Carrier } from '../activation/host.js';
import { snapshotOf } from '../activation/stored-record.js';
import { decode, encode } from '../codec/index.js';
import { DROPPED, SHARED } from '../core/index.js';
import { workerGlobals, workerPlatform } from '../platform/browser-worker.js';
import type { Port } from '../platform/platform.js';
import { type CarriedState, listen, PAGE_ID, post } from '../protocol/control.js';
import { SYSTEM } from '../protocol/manifest.js';
import { contentsOf } from '../transport/out-of-band.js';
import { RegionCall } from './region-call.js';
import type { WorkerEndpoint } from './worker-endpoint.js';

/** Keeps a token as it is while the arguments around it are read and written again. */
class Kept {
  readonly token: unknown;

  constructor(token: unknown) {
    this.token = token;
  }
}

/** From now on the page's calls do not start. Streams, and arguments that can only be moved, stay. */
function handBackCalls({ codec }: WorkerEndpoint): void {
  const { perform } = RegionCall.prototype;
  RegionCall.prototype.perform = function (scope) {
    if (this.callerId !== PAGE_ID || this.method.isStream || this.method.name === SYSTEM)
      return perform.call(this, scope);
    try {
      const args = this.readArguments({ importValue: (token) => new Kept(token) });
      this.reply(
        DROPPED,
        encode(args, 'arguments', codec, {
          exportValue: (value) => (value instanceof Kept ? value.token : undefined),
        }),
      );
    } catch {
      return perform.call(this, scope);
    }
    this.settle = () => {};
    return undefined;
  };
}

function carrierFor(page: Port, role: { isNew: boolean; isOld: boolean }): Carrier {
  const asked = new Map<string, ((state: CarriedState | undefined) => void)[]>();
  listen(page, { carried: ([label, state]) => asked.get(label)?.shift()?.(state) });
  return {
    bring(activation) {
      const { instance, label, host, behaviour, grainState } = activation;
      if (!role.isNew || !instance || !('state' in instance)) return undefined;
      post(page, 'bring', label);
      return new Promise<CarriedState | undefined>((resolve) =>
        asked.set(label, [...(asked.get(label) ?? []), resolve]),
      ).then((state) => {
        if (asked.get(label)?.length === 0) asked.delete(label);
        // What has been stored since, or needs an upgrade, comes from the storage.
        if (
          !state ||
          state.revision !== grainState.revision ||
          state.version !== behaviour.persistence?.version
        )
          return;
        try {
          const importer = { importValue: (token: unknown) => host.importReference(token, activation) };
          instance.state = decode(contentsOf(state.bytes), 0, host.codec, importer, state.foreign);
        } catch (error) {
          host.reportError(`${label} starts afresh on the new code`, [label], error);
        }
      });
    },
    take({ instance, label, host, behaviour, grainState }) {
      if (!role.isOld || !instance || !('state' in instance)) return;
      try {
        post(page, 'carried', [
          label,
          {
            ...snapshotOf(host, instance.state, label),
            revision: grainState.revision,
            version: behaviour.persistence?.version,
          },
        ]);
      } catch (error) {
        host.reportError(`${label} starts afresh on the new code`, [label], error);
      }
    },
  };
}

export function allowReplacement(): void {
  const page = workerPlatform()?.page;
  if (!page) return;
  const role = { isNew: false, isOld: false };
  const carrier = carrierFor(page, role);
  listen(page, {
    replacing() {
      role.isNew = true;
    },
  });
  workerGlobals().onBoot ??= (worker: WorkerEndpoint) => {
    for (const type of worker.types)
      if (type.placement !== SHARED) worker.behaviourOf(type).carrier = carrier;
    const replaced = () => {
      role.isOld = true;
      handBackCalls(worker);
    };
    listen(page, { replaced });
  };
}
