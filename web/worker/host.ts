import type { App, Hosting } from '../activation/types.js';
import { GrainmillError } from '../base/error.js';
import { checkValue } from '../base/options.js';
import { workerPlatform } from '../platform/browser-worker.js';
import { post } from '../protocol/control.js';
import { IndexedDbStorage } from '../storage/indexeddb.js';
import { describeApp, type Hosted } from './hosted.js';
import { serve } from './serve.js';

/** What `host` has checked, by what it returned. */
const apps = new WeakMap<App, Hosted>();
/** Only ever set in a real worker, which has one entry. */
let served: Hosted | undefined;

/** A dev server gives the entry another URL when a module imports it, so it runs again and has new classes. */
function addCopy(original: Hosted, copy: Hosted): void {
  if (JSON.stringify(copy.manifest) !== JSON.stringify(original.manifest))
    throw new GrainmillError('INVALID_OPERATION', 'host() was called twice. Give one call everything.');
  for (const kind of ['grains', 'tasks'] as const)
    for (const [value, name] of copy.names[kind]) original.names[kind].set(value, name);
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
    if (served) {
      addCopy(served, hosted);
    } else if (platform) {
      served = hosted;
      serve(platform, hosted, (context) => new IndexedDbStorage(context));
    }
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
