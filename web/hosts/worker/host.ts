import { describeApp, type Hosted } from '../../activation/hosted.js';
import type { Silo } from '../../activation/silo.js';
import type { App, Hosting } from '../../activation/types.js';
import { GrainmillError } from '../../base/error.js';
import { checkValue } from '../../base/options.js';
import { post } from '../control.js';
import type { WorkerPlatform } from '../platform.js';
import { mayShareMemory, workerGlobals, workerPlatform } from './browser-worker.js';
import { type Loaders, neededBy } from './modules.js';
import { serve } from './serve.js';

/** What `host` has checked, by what it returned. */
const apps = new WeakMap<App, Hosted>();

/** Under a dev server and in WebKit, an entry runs again when a module imports it, and has new classes. */
function addCopy(original: Hosted, copy: Hosted): void {
  if (JSON.stringify(copy.manifest) !== JSON.stringify(original.manifest))
    throw new GrainmillError('INVALID_OPERATION', 'host() was called twice. Give one call everything.');
  for (const kind of ['grains', 'tasks'] as const)
    for (const [value, name] of copy.names[kind]) original.names[kind].set(value, name);
}

/** worker-whole.ts replaces these. */
export const loaders: Loaders = {
  batch: () => import('../../calls/batch.js'),
  filters: () => import('../../calls/filters/index.js'),
  plain: () => import('./plain-silo.js'),
  live: () => import('../../live/live-run.js'),
  state: () => import('./state.js'),
  storage: () => import('../../storage/store.js'),
  tables: () => import('../../state/tables/index.js'),
  tabs: () => import('../tabs/tabs.js'),
  transactions: () => import('../../transactions/index.js'),
};

/** A page may have lost its server, or been replaced there, by the time that it first stores something. */
async function loadAndServe(platform: WorkerPlatform, hosted: Hosted): Promise<void> {
  const loadStorage = () => Promise.all([loaders.storage(), loaders.state()]);
  if (hosted.manifest.grains.some(({ persists }) => persists))
    Promise.all([loadStorage(), loaders.live()]).catch(() => {});
  // Only a hint, to have that code early too. What counts is whether a grain calls `ctx.table`.
  if (/ctx\.table\(/.test(`${[...hosted.names.grains.keys()]}`)) loaders.tables().catch(() => {});
  // Also only a hint. What counts is whether the page asks for it.
  if (!mayShareMemory()) loaders.plain().catch(() => {});
  const loading = neededBy(hosted).map(async (name) => [name, await loaders[name]()]);
  const early = loading.length > 0 && Object.fromEntries(await Promise.all(loading));
  // Only a dev server sets it: see dev/hot-host.ts.
  const onBoot = (silo: Silo) => (workerGlobals().onBoot as (silo: Silo) => void)?.(silo);
  serve(
    platform,
    hosted,
    {
      ...early,
      load: (name) => loaders[name](),
      loadStorage,
      loadTables: loaders.tables,
      loadPlain: loaders.plain,
    },
    onBoot,
  );
}

/**
 * Call it once, in the worker's entry, and export the result: the page takes its types from it.
 * Outside a worker it only checks and returns the app.
 */
// biome-ignore lint/complexity/noBannedTypes: an app may have no grains, or no tasks
export function host<G extends App['grains'] = {}, T extends App['tasks'] = {}>(
  app: Hosting<G, T>,
): { grains: G; tasks: T } {
  const platform = workerPlatform();
  try {
    const hosted = describeApp(app);
    const result = { grains: app.grains ?? ({} as G), tasks: app.tasks ?? ({} as T) };
    apps.set(result, hosted);
    if (!platform) return result;
    const globals = workerGlobals();
    if (globals.served) addCopy(globals.served as Hosted, hosted);
    else
      loadAndServe(platform, hosted).catch((error) =>
        post(platform.page, 'invalid', `A script of the worker did not load: ${error}`),
      );
    globals.served ??= hosted;
    return result;
  } catch (error) {
    if (platform) post(platform.page, 'invalid', (error as Error).message);
    throw error;
  }
}

/** Throws INVALID_OPTION. */
export function hostedOf(app: App): Hosted {
  checkValue('The app', app, [
    (value) => apps.has(value as App),
    "what host() returned, such as the default export of the worker's entry",
  ]);
  return apps.get(app) as Hosted;
}
