// A worker's part in hot replacement: see hot-swap.ts. Only a dev server loads it.

import type { Carrier } from '../activation/host.js';
import { ServedCall } from '../activation/served-call.js';
import type { Silo } from '../activation/silo.js';
import { decodeCopy, encode } from '../codec/index.js';
import { type CarriedState, listen, post } from '../hosts/control.js';
import { workerGlobals, workerPlatform } from '../hosts/worker/browser-worker.js';
import type { Port } from '../platform/platform.js';
import { DROPPED, PAGE_ID } from '../protocol/header.js';
import { SHARED, SYSTEM } from '../protocol/manifest.js';
import { copyOf } from '../storage/stored-state.js';

/** A grain that is still here this long after it was told to leave may be in a call that never ends. */
const STUCK_MS = 100;

/** From now on the page's calls go back to it unstarted, except streams and those with moved arguments. */
function handBackCalls({ codec }: Silo): void {
  const { perform } = ServedCall.prototype;
  ServedCall.prototype.perform = function (scope) {
    if (this.callerId !== PAGE_ID || this.method.isStream || this.method.name === SYSTEM)
      return perform.call(this, scope);
    try {
      // A token must come out as it went in, so a function that gives it takes its place meanwhile.
      const args = this.readArguments({ importValue: (token) => () => token });
      this.reply(
        DROPPED,
        encode(args, 'arguments', codec, {
          exportValue: (value) => (typeof value === 'function' ? value() : undefined),
        }),
      );
    } catch {
      return perform.call(this, scope);
    }
    this.settle = this.answer = () => {};
    return undefined;
  };
}

const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  Boolean(value) && Object.getPrototypeOf(value) === Object.prototype;

/** The edit may have added fields to the initial state. */
function addNewFields(carried: unknown, initial: unknown): void {
  if (!isPlainObject(carried) || !isPlainObject(initial)) return;
  for (const [name, value] of Object.entries(initial)) if (!(name in carried)) carried[name] = value;
}

function carrierFor(page: Port, role: { isNew: boolean; isOld: boolean }): Carrier {
  const asked = new Map<string, ((state: CarriedState | undefined) => void)[]>();
  listen(page, { carried: ([label, state]) => asked.get(label)?.shift()?.(state) });
  const answerFor = (label: string) =>
    new Promise<CarriedState | undefined>((resolve) =>
      asked.set(label, [...(asked.get(label) ?? []), resolve]),
    ).finally(() => asked.get(label)?.length === 0 && asked.delete(label));
  return {
    bring(activation) {
      const { instance, label, host, behaviour } = activation;
      if (!role.isNew || !instance || !('state' in instance)) return undefined;
      post(page, 'bring', label);
      return answerFor(label).then((state) => {
        // What has been stored since, or needs an upgrade, comes from the storage.
        if (
          !state ||
          state.revision !== activation.revision ||
          state.version !== behaviour.persistence?.version
        )
          return;
        try {
          const importer = {
            importValue: (token: unknown) => host.importReference(token, activation.sender),
          };
          const carried = decodeCopy(state, host.codec, importer);
          if (!behaviour.persistence) addNewFields(carried, instance.state);
          instance.state = carried;
          if (state.rows) activation.keeper.tables?.restore(state.rows);
        } catch (error) {
          host.reportError(`${label} starts afresh on the new code`, [label], error);
        }
      });
    },
    take(activation) {
      const { instance, label, host, behaviour, revision } = activation;
      if (!role.isOld || !instance || !('state' in instance)) return undefined;
      try {
        post(page, 'carried', [
          label,
          {
            ...copyOf(host.codec, instance.state, label),
            revision,
            version: behaviour.persistence?.version,
            rows: behaviour.persistence && activation.keeper.tables?.unsaved,
          },
        ]);
        // The page ends this worker once its grains have left, and would lose what is still on its way.
        return answerFor(label);
      } catch (error) {
        host.reportError(`${label} starts afresh on the new code`, [label], error);
        return undefined;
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
  workerGlobals().onBoot ??= (silo: Silo) => {
    for (const type of silo.types) if (type.placement !== SHARED) silo.behaviourOf(type).carrier = carrier;
    const replaced = () => {
      role.isOld = true;
      handBackCalls(silo);
    };
    const takeFromStuck = () => {
      for (const { activation } of silo.dispatcher.groups())
        void activation.behaviour.carrier?.take(activation);
    };
    listen(page, {
      replaced,
      stop: (stage) => stage === 'deactivating' && silo.platform.pacing.sleep(STUCK_MS).then(takeFromStuck),
    });
  };
}
