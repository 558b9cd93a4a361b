import { checkNoMore } from '../../base/options.js';
import type { Erasures } from '../../protocol/settings.js';
import { listen } from '../control.js';
import type { PageEndpoint } from '../pool/page-endpoint.js';
import type { HostedApp, Runtime } from '../types.js';
import type { Features } from './features.js';
import type { Saving } from './saving.js';

type RuntimeStorage = Runtime<HostedApp>['storage'];

/** Its methods wait for the storage that `open` gives only if they must: a clear must keep its place among the calls. */
export function deferredStorage(open: () => RuntimeStorage | Promise<RuntimeStorage>): RuntimeStorage {
  const use = (act: (storage: RuntimeStorage) => Promise<void>) => {
    const storage = open();
    return storage instanceof Promise ? storage.then(act) : act(storage);
  };
  return {
    async *keys(type, options, ...more) {
      checkNoMore('storage.keys(type, options)', more, 'Give a prefix as { prefix }');
      yield* (await open()).keys(type, options);
    },
    async *export(...more) {
      checkNoMore('storage.export()', more, 'It gives every grain, so filter what it gives');
      yield* (await open()).export();
    },
    async import(grains, ...more) {
      checkNoMore('storage.import(grains)', more, 'It replaces every grain in the one list that it is given');
      await use((storage) => storage.import(grains));
    },
    async clear(...more) {
      checkNoMore(
        'storage.clear()',
        more,
        'It erases every grain. To erase one, call ctx.clearState() in it',
      );
      await use((storage) => storage.clear());
    },
  };
}

/** Returns what loads the code behind `runtime.storage`. A worker that tells of a reminder or a clear loads it too. */
export function savingLoader(endpoint: PageEndpoint, features: Features): () => Saving | Promise<Saving> {
  let saving: Saving | Promise<Saving> | undefined;
  const openSaving = () => {
    saving ??= features.saving().then(({ Saving }) => {
      saving = new Saving(endpoint);
      return saving;
    });
    return saving;
  };
  const tell = (act: (saving: Saving) => void) => {
    const opened = openSaving();
    if (!(opened instanceof Promise)) act(opened);
    else
      opened.then(act, (error) =>
        endpoint.reportError('The code for storage could not be loaded', [], error),
      );
  };
  const due = (at: number) => tell((each) => each.announceDue(at));
  const erasures = (found: Erasures) => tell((each) => each.noteErasures(found));
  const keys = () => tell((each) => each.announceKeys());
  endpoint.onAdmit.push(({ port, signal }) => listen(port, { due, erasures, keys }, { signal }));
  return openSaving;
}
