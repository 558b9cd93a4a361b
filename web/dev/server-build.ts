// Builds the module that calls `serve` into one file, and writes the configuration that workerd and wrangler both read.

import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build, type InlineConfig, normalizePath, type ResolvedConfig, type Rolldown, version } from 'vite';
import { GrainmillError } from '../base/error.js';

export const CONFIG_FILE = 'wrangler.json';
/** The engine's behaviour as of this day is what has been tested. */
const COMPATIBILITY_DATE = '2026-11-01';

export interface ServerBuild {
  /** The app's, from which the Worker takes aliases, definitions and variables. */
  config: ResolvedConfig;
  entry: string;
  folder: string;
  /** The folder of the built pages, for the Worker to be deployed with. */
  assets?: string | undefined;
}

function readJson(path: string): Record<string, never> {
  try {
    return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8').replace(/^\uFEFF/, '')) : {};
  } catch (cause) {
    throw new GrainmillError(
      'INVALID_OPTION',
      `${path} is not JSON, which allows no comments: ${(cause as Error).message}`,
    );
  }
}

/** The app's own wrangler.json, if it has one, with what grainmill needs added. */
function workerConfig({ config: { root }, folder, assets }: ServerBuild): object {
  for (const other of ['wrangler.jsonc', 'wrangler.toml'])
    if (existsSync(join(root, other)))
      throw new GrainmillError(
        'INVALID_OPTION',
        `The settings in ${other} would be left out of the Worker. Move them to ${CONFIG_FILE}.`,
      );
  const own: {
    durable_objects?: { bindings?: { name: string }[] };
    migrations?: unknown[];
  } = readJson(join(root, CONFIG_FILE));
  const packageName = `${readJson(join(root, 'package.json')).name ?? ''}`;
  const bindings = own.durable_objects?.bindings?.filter(({ name }) => name !== 'GRAINS') ?? [];
  const migrations = own.migrations ?? [];
  const hasMigration = JSON.stringify(migrations).includes('"GrainObject"');
  return {
    name:
      packageName
        .toLowerCase()
        .match(/[a-z\d]+/g)
        ?.join('-') ?? 'grains',
    compatibility_date: COMPATIBILITY_DATE,
    ...(assets && { assets: { directory: normalizePath(relative(folder, assets)) } }),
    ...own,
    main: 'index.js',
    no_bundle: true,
    durable_objects: { bindings: [{ name: 'GRAINS', class_name: 'GrainObject' }, ...bindings] },
    migrations: hasMigration
      ? migrations
      : [...migrations, { tag: 'grainmill', new_sqlite_classes: ['GrainObject'] }],
  };
}

/** Gives the files that it was made from. */
export async function buildServer(options: ServerBuild): Promise<string[]> {
  const { config, entry, folder } = options;
  if (!existsSync(entry))
    throw new GrainmillError(
      'INVALID_OPTION',
      `The plugin's server option names ${entry}, which does not exist. It is relative to Vite's root.`,
    );
  const conditions = [
    'workerd',
    'worker',
    'module',
    'browser',
    config.isProduction ? 'production' : 'development',
  ];
  const hasRolldown = Number.parseInt(version, 10) >= 8;
  const bundling = {
    external: [/^(cloudflare|node):/],
    output: {
      entryFileNames: 'index.js',
      ...(hasRolldown ? { codeSplitting: false } : { inlineDynamicImports: true }),
    },
  };
  const inline: InlineConfig = {
    configFile: false,
    root: config.root,
    mode: config.mode,
    envDir: config.envDir,
    envPrefix: config.envPrefix,
    define: config.define,
    logLevel: 'silent',
    publicDir: false,
    resolve: { alias: config.resolve.alias, tsconfigPaths: config.resolve.tsconfigPaths },
    ssr: { target: 'webworker', noExternal: true, resolve: { conditions } },
    build: {
      ssr: entry,
      outDir: folder,
      emptyOutDir: false,
      target: 'es2022',
      // Stacks in the log then name the app's own classes and methods.
      minify: false,
      [hasRolldown ? 'rolldownOptions' : 'rollupOptions']: bundling,
    },
  };
  const [chunk] = ((await build(inline)) as Rolldown.RolldownOutput).output;
  if (!chunk.exports.includes('default') || !chunk.exports.includes('GrainObject'))
    throw new GrainmillError(
      'INVALID_OPTION',
      `${entry} must export what serve() returns: \`export default server\` and \`export const { GrainObject } = server\`.`,
    );
  writeFileSync(join(folder, CONFIG_FILE), `${JSON.stringify(workerConfig(options), undefined, 2)}\n`);
  return chunk.moduleIds.map((id) => id.replace(/\?.*/, ''));
}
