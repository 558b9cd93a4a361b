import { hasTransactions } from '../../protocol/manifest.js';
import type { ResourceManager } from '../../resource-manager/index.js';
import type { PagePlatform } from '../platform.js';
import type { Cluster } from '../pool/cluster.js';
import type { RuntimeSetup } from '../pool/page-endpoint.js';
import { PoolWorker } from '../pool/pool-worker.js';
import { coreFailed } from '../pool/start-errors.js';
// Both kinds of cluster use these three, which would otherwise be one more script to fetch.
import '../../base/bytes.js';
import '../pool/cluster.js';
import '../pool/watchdog.js';
import { copyConfig, DEFAULT_MEMORY_BYTES, DEFAULT_NAME, settingsOf } from '../settings.js';
import type { RuntimeOptions } from '../types.js';
import type { Features } from './features.js';
import { createRuntime, type Stopping } from './runtime.js';
import { close } from './shutdown.js';
import { deferredStorage, savingLoader } from './storage.js';

/** What the runtimes of one page share. */
export interface Page {
  /** For the runtimes that were given no manager. */
  manager: ResourceManager;
  stopping: Stopping;
  features: Features;
}

/** Loads the one kind of cluster that this page can run, while the first worker loads too. */
async function prepareCluster(
  platform: PagePlatform,
  features: Features,
  memoryBytes: number,
): Promise<(setup: RuntimeSetup) => Cluster> {
  if (platform.singleWorkerCause) {
    const { SingleWorkerCluster } = await features.singleWorkerCluster();
    return (setup) => new SingleWorkerCluster(setup);
  }
  const { prepareRegion, SharedCluster } = await features.sharedCluster();
  const region = await prepareRegion(memoryBytes);
  return (setup) => new SharedCluster(setup, region);
}

function notIsolated({ singleWorkerCause }: PagePlatform): string {
  const cause =
    singleWorkerCause === 'not isolated'
      ? 'This page is not cross-origin isolated, so one worker runs every grain. To use all cores, serve it over HTTPS with'
      : `This browser has no ${singleWorkerCause}, so one worker runs every grain. Other browsers need only`;
  return (
    `${cause} the headers Cross-Origin-Opener-Policy: same-origin and ` +
    "Cross-Origin-Embedder-Policy: require-corp, which the plugin in 'grainmill/vite' can set."
  );
}

/** Starts a runtime on any platform, from options that have been checked. */
export async function launch(platform: PagePlatform, page: Page, options: RuntimeOptions) {
  const appConfig = copyConfig(options);
  const filters = [...(options.filters?.outgoing ?? [])];
  const earlier = page.stopping.get(options.name ?? DEFAULT_NAME);
  if (earlier) await earlier;

  const first = new PoolWorker(platform);
  let cluster: Cluster | undefined;
  try {
    const { features } = page;
    const [manifest, createCluster, outgoingFilters] = await Promise.all([
      first.hosted,
      prepareCluster(platform, features, options.memoryBytes ?? DEFAULT_MEMORY_BYTES),
      filters.length > 0 ? features.filters().then(({ outgoing }) => outgoing(filters)) : undefined,
    ]);
    const manager = options.resourceManager ?? page.manager;
    const settings = settingsOf(platform, options, manifest, appConfig);
    const setup = { platform, options, settings, manifest, manager, outgoingFilters };
    cluster = createCluster(setup);
    const { endpoint } = cluster;
    const openSaving = savingLoader(endpoint, features);
    const [origins] = await Promise.all([
      manifest.grains.some(({ isOrigin }) => isOrigin)
        ? features.origins().then(({ Origins }) => new Origins(cluster as Cluster))
        : undefined,
      // The page must hear of other tabs' clears before it has any state.
      manifest.grains.some(({ persists }) => persists) && openSaving(),
      hasTransactions(manifest) &&
        features.transactions().then(({ linesOf }) => {
          endpoint.caller.lines = linesOf(endpoint);
        }),
      cluster.launch(first),
    ]);
    if (!settings.isolated)
      cluster.endpoint.report({ kind: 'not-isolated', message: notIsolated(platform), grains: [] });
    return createRuntime(cluster, page, deferredStorage(openSaving), origins);
  } catch (error) {
    first.terminate();
    if (cluster) close(cluster);
    throw coreFailed(error);
  }
}
