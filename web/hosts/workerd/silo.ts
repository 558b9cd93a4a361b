// Puts together the silo of a grain's object, from the same parts as that of a worker on a page without isolation.

import { Keeper } from '../../activation/keeper.js';
import { PlainDispatcher } from '../../activation/plain-dispatcher.js';
import type { PlainTransport } from '../../activation/plain-transport.js';
import { Silo } from '../../activation/silo.js';
import { GrainmillError } from '../../base/error.js';
import type { CallingActivation } from '../../calls/calling-activation.js';
import * as filters from '../../calls/filters/index.js';
import type { Ref } from '../../calls/types.js';
import * as live from '../../live/live-run.js';
import type { ReferenceToken } from '../../protocol/envelope.js';
import { hasTransactions } from '../../protocol/manifest.js';
import type { Settings } from '../../protocol/settings.js';
import { ON_SERVER } from '../../remote/socket.js';
import { OutputGate } from '../../state/output-gate.js';
import * as tables from '../../state/tables/index.js';
import type { StorageProvider } from '../../storage/provider.js';
import { OWN } from '../../storage/record-keys.js';
import type { StorageHost } from '../../storage/records.js';
import { Store } from '../../storage/store.js';
import * as transactions from '../../transactions/index.js';
import type { ObjectHost } from './engine.js';
import { ObserverNames } from './observer-names.js';
import { runnerClassOf } from './runner.js';

/** For the calls that wait for one grain, from all its callers. Cloudflare gives an isolate 128 MB. */
export const MAILBOX_BYTES = 64 * 2 ** 20;

const ignore = () => {};
const state = { Keeper, OutputGate, StateWatch: live.StateWatch };

class ObjectStore extends Store {
  constructor(host: StorageHost, provider: StorageProvider) {
    super(host, provider);
    const keys = this.records.keys.bind(this.records);
    this.records.keys = async (type, ...rest) => {
      if (type === OWN) return keys(type, ...rest);
      throw new GrainmillError(
        'INVALID_OPERATION',
        'ctx.storedKeys cannot work on a server, where each grain has a storage of its own. Keep the keys in a table of one grain.',
      );
    };
  }
}

export class ObjectSilo extends Silo {
  readonly observerNames = new ObserverNames(this.observers, this.settings.id);

  override importReference(token: unknown, from: CallingActivation | undefined): Ref {
    const [, typeName, key] = token as ReferenceToken;
    return this.reference(typeName.replace(ON_SERVER, ''), key, from);
  }
}

/** `pause` is called whenever the silo has nothing to do, or lets other tasks run. */
export function createSilo(
  host: ObjectHost,
  transport: PlainTransport,
  provider: StorageProvider,
  pause: () => void,
): ObjectSilo {
  const { app, platform, env } = host;
  const settings: Settings = {
    name: 'GRAINS',
    id: platform.randomId(),
    memoryBytes: MAILBOX_BYTES,
    callTimeoutMs: 30_000,
    schedulers: [{ name: 'default', quantumMs: 2, longTurnMs: 1000, turnLimitMs: Infinity }],
    isolated: false,
    callerStacks: false,
    takeoverMs: Infinity,
    durability: 'strict',
    startedAt: platform.wallClock(),
    config: undefined,
    clears: 0,
    epoch: '',
  };
  const storage = { Store: ObjectStore, defaultStorage: () => provider };
  const listener = { beginTurn: ignore, endTurn: ignore, noteGroup: ignore, idle: ignore, pause };
  const silo = new ObjectSilo({
    platform,
    workerId: 1,
    settings,
    hosted: app.hosted,
    modules: {
      live,
      // Without a transaction of the app's, it is needed only for a live value that holds its grains still.
      transactions: hasTransactions(app.hosted.manifest) ? transactions : undefined,
      load: async () => transactions,
      filters,
      state,
      Runner: runnerClassOf(host.asyncContext),
      loadStorage: async () => [storage, state],
      loadTables: async () => tables,
    },
    surroundings: {
      report: (diagnostic) => app.report(diagnostic),
      noteDue: ignore,
      hasDatabase: async () => true,
      isFenced: () => false,
    },
    transport,
    createDispatcher: (silo) => new PlainDispatcher(silo, transport, listener),
  });
  Object.assign(silo.codec, app.codec);
  const whenFull = `${MAILBOX_BYTES} bytes of calls already wait in one object of the server. Await earlier calls`;
  for (const type of silo.types) Object.assign(type, { whenFull });
  return Object.assign(silo, { config: app.options.config?.(env) });
}
