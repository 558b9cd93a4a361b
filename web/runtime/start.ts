import { createRegion } from '../core/index.js';
import { compileCore } from '../core/load.js';
import type { Untyped } from '../messaging/types.js';
import { ResourceManager } from '../resource-manager/index.js';
import type { Cluster } from './cluster.js';
import { PoolWorker } from './pool-worker.js';
import { close, createRuntime, stopping } from './runtime.js';
import { checkStartOptions, DEFAULT_MEMORY_BYTES, DEFAULT_NAME, settingsOf } from './settings.js';
import { SharedCluster } from './shared-cluster.js';
import { SoloCluster } from './solo-cluster.js';
import { coreFailed, startFailed } from './start-errors.js';
import type { HostedApp, Runtime, StartOptions } from './types.js';

let pageManager: ResourceManager | undefined;
let compiled: WebAssembly.Module | undefined;

async function prepareCore(memoryBytes: number, isolated: boolean) {
  try {
    const compiling = compiled ?? compileCore();
    const memory = isolated ? createRegion(memoryBytes) : undefined;
    compiled = await compiling;
    return { module: compiled, memory };
  } catch (error) {
    throw coreFailed(error);
  }
}

function notIsolated(): string {
  const cause = globalThis.crossOriginIsolated
    ? 'This browser has no Atomics.waitAsync, so one worker runs every grain. Other browsers need only'
    : 'This page is not cross-origin isolated, so one worker runs every grain. To use all cores, serve it over HTTPS with';
  return (
    `${cause} the headers Cross-Origin-Opener-Policy: same-origin and ` +
    "Cross-Origin-Embedder-Policy: require-corp, which the plugin in 'grainmill/vite' can set."
  );
}

/**
 * Resolves once calls can be served. Rejects with START_FAILED or INVALID_OPTION, naming the cause.
 * Waits first for any runtime of this page that has the same `name` and is stopping.
 */
export async function start<A extends HostedApp = Untyped>(options: StartOptions): Promise<Runtime<A>> {
  checkStartOptions(options);
  if (typeof Worker === 'undefined')
    throw startFailed('there are no Web Workers here. Call start() only in the browser.');
  const earlier = stopping.get(options.name ?? DEFAULT_NAME);
  if (earlier) await earlier;

  const isolated = globalThis.crossOriginIsolated === true && typeof Atomics.waitAsync === 'function';
  const first = new PoolWorker(options.worker);
  let cluster: Cluster | undefined;
  try {
    const core = prepareCore(options.memoryBytes ?? DEFAULT_MEMORY_BYTES, isolated);
    const [manifest, { module, memory }] = await Promise.all([first.hosted, core]);
    pageManager ??= new ResourceManager();
    const manager = options.resourceManager ?? pageManager;
    const blueprint = {
      options,
      settings: settingsOf(options, manifest, isolated),
      manifest,
      module,
      manager,
    };
    cluster = memory ? new SharedCluster(blueprint, memory) : new SoloCluster(blueprint);
    await cluster.launch(first);
    if (!isolated) cluster.endpoint.report({ kind: 'not-isolated', message: notIsolated(), grains: [] });
    return createRuntime(cluster, manager) as Runtime<Untyped>;
  } catch (error) {
    first.terminate();
    if (cluster) close(cluster);
    throw coreFailed(error);
  }
}
