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
/** Only ever true in a real worker, which has one entry. */
let isHosting = false;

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
    if (isHosting)
      throw new GrainmillError('INVALID_OPERATION', 'host() was called twice. Give one call everything.');
    const hosted = describeApp(app);
    const result = { grains: app.grains ?? ({} as G), tasks: app.tasks ?? ({} as T) };
    apps.set(result, hosted);
    isHosting = platform !== undefined;
    if (platform) serve(platform, hosted, (context) => new IndexedDbStorage(context));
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
