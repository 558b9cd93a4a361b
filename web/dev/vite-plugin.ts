import { createRequire } from 'node:module';
import { extname, posix, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { normalizePath, type Plugin, type ResolvedConfig, type Rolldown, version } from 'vite';
import { aBoolean, aString, checkOptions } from '../base/options.js';
import { isolation } from './isolation.js';
import { hotReplacement } from './vite-hot.js';
import { serverGrains } from './vite-server.js';

/** Before Vite 7, the default target has no top-level await. These are the first browsers that have it. */
const TARGET = ['es2022', 'chrome89', 'edge89', 'firefox89', 'safari15'];

const WORKER_ENTRY = /\bnew\s+Worker\s*\(\s*new\s+URL\s*\(\s*(['"`])([^'"`$]+)\1\s*,\s*import\.meta\.url/g;

/**
 * Vite's scan for dependencies does not enter workers. One that only grains import would be found
 * when the first worker loads, and the page would be reloaded under the running app.
 */
function scanWorkerEntries(): Rolldown.Plugin {
  let scanning = false;
  return {
    name: 'grainmill:scan-worker-entries',
    // The same plugins run when dependencies are bundled, and there the code must stay as it is.
    options(options) {
      const plugins = [options.plugins].flat() as (Rolldown.Plugin | undefined)[];
      scanning = plugins.some((plugin) => plugin?.name?.startsWith('vite:dep-scan'));
    },
    transform(code) {
      if (!scanning) return null;
      const imports = [...code.matchAll(WORKER_ENTRY)].map(([, , entry]) => `\nimport '${entry}';`);
      return imports.length > 0 ? code + imports.join('') : null;
    },
  };
}

function hasReact(root = '.'): boolean {
  try {
    createRequire(resolve(root, 'package.json')).resolve('react');
    return true;
  } catch {
    return false;
  }
}

/** `entryUrl` is that of 'grainmill/vite'. The other entries lie beside it, in the sources and in the package. */
export function createPlugin(
  options: { serviceWorker?: boolean; server?: string },
  entryUrl: string,
): Plugin {
  checkOptions('grainmill(options)', options, { serviceWorker: aBoolean, server: aString });
  const folder = `${posix.dirname(normalizePath(fileURLToPath(entryUrl)))}/`;
  const entryOf = (name: string) => folder + name + extname(fileURLToPath(entryUrl));
  let config: ResolvedConfig;
  const major = Number.parseInt(version, 10);
  const isolating = isolation(options.serviceWorker === true, () => config);
  const grains = options.server === undefined ? undefined : serverGrains(options.server, () => config);

  return {
    name: 'grainmill',
    ...isolating,
    ...grains?.hooks,
    configureServer(server) {
      isolating.configureServer(server);
      return grains?.configureServer(server);
    },
    configurePreviewServer(server) {
      isolating.configurePreviewServer(server);
      return grains?.configurePreviewServer(server);
    },
    ...hotReplacement(
      { folder, entryOf },
      () => config.command === 'serve' && config.server.hmr !== false && config.mode !== 'test',
    ),
    async config(user, env) {
      const { command, isSsrBuild } = env;
      // The default format allows neither top-level await nor dynamic imports.
      const format = user.worker?.format ?? 'es';
      // Vite 5.0 fails on a chunk that both the page and a worker have.
      const canSplit = command === 'build' && !isSsrBuild && format === 'es' && major > 5;
      return {
        ...(grains && { server: await grains.serverConfig(user, env) }),
        worker: { format, ...(grains && { plugins: () => [grains.guard] }) },
        build: major < 7 && user.build?.target === undefined ? { target: TARGET } : {},
        resolve: { alias: canSplit ? [{ find: /^grainmill\/worker$/, replacement: entryOf('worker') }] : [] },
        optimizeDeps: {
          exclude: ['grainmill'],
          // React is CommonJS, and Vite does not convert it for an excluded package such as 'grainmill/react'.
          include: hasReact(user.root) ? ['react'] : [],
          rolldownOptions: { plugins: [scanWorkerEntries()] },
        },
      };
    },
    configResolved(resolved) {
      config = resolved;
    },
  };
}
