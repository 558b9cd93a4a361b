import { execFileSync, execSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { build, type InlineConfig, type Plugin, type Rolldown } from 'vite';
import type { Result } from '../../demo/bench/types.js';
import { fromSources, fromSourcesWith } from '../../vite.config.js';

export const projectPath = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const common: InlineConfig = { configFile: false, logLevel: 'error' };

export function buildCoreIfStale(): void {
  const changedAt = (path: string) => statSync(projectPath(path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const sources = [
    'asconfig.json',
    ...readdirSync(projectPath('core-as')).map((file) => join('core-as', file)),
  ];
  if (Math.max(...sources.map(changedAt)) < changedAt('build/core-hex.js')) return;
  execSync('npm run --silent build:core', { cwd: projectPath(''), stdio: ['ignore', 2, 2] });
}

/** Swaps in a core that is optimised alike, but keeps the names of its functions. */
const namedCore = (folder: string) => ({
  name: 'named-core',
  load(id: string) {
    if (!id.endsWith('/build/core-hex.js')) return null;
    const file = join(folder, 'core.wasm');
    const asc = projectPath('node_modules/assemblyscript/bin/asc.js');
    execFileSync(process.execPath, [asc, '--debug', '--outFile', file], { cwd: projectPath('') });
    return `export default '${readFileSync(file, 'hex')}';`;
  },
});

export async function buildPage(outDir: string, forProfile = false): Promise<void> {
  await build({
    ...common,
    plugins: forProfile ? fromSourcesWith(namedCore(outDir)) : fromSources,
    root: projectPath('demo'),
    base: './',
    worker: { format: 'es' },
    build: {
      outDir,
      emptyOutDir: true,
      minify: !forProfile,
      sourcemap: forProfile,
      reportCompressedSize: false,
      rolldownOptions: { input: projectPath('demo/bench.html') },
    },
  });
}

export const SIZE_CASE = 'size';

type Mode = 'isolated' | 'plain';

/** The lazy scripts that every app loads as it starts, on one kind of page. */
const AT_START: Record<Mode, RegExp> = {
  isolated: /\.shared-cluster\.lazy/,
  plain: /\.(single-worker-cluster|plain-silo)\.lazy/,
};

/** The minimal app's scripts, and on which kinds of page it loads each at its start. */
export async function buildMinimalApp() {
  const scripts: { side: 'page' | 'worker'; isEager: boolean; modes: Mode[]; chunk: Rolldown.OutputChunk }[] =
    [];
  const collect = (side: 'page' | 'worker'): Plugin => ({
    name: 'collect',
    generateBundle(_options, bundle) {
      const chunks = Object.values(bundle).filter((file) => file.type === 'chunk');
      const loaded = new Set(chunks.filter(({ isEntry }) => isEntry));
      for (const { imports } of loaded)
        for (const chunk of chunks) if (imports.includes(chunk.fileName)) loaded.add(chunk);
      // A lazy script is fetched in one list with those that it needs.
      const loads = [...loaded].flatMap(({ code }) => code.match(/Promise\.all\(\[.*?\]\)\.then/g) ?? []);
      for (const chunk of chunks)
        scripts.push({
          side,
          isEager: loaded.has(chunk),
          modes: (['isolated', 'plain'] as const).filter(
            (mode) =>
              loaded.has(chunk) ||
              loads.some((load) => AT_START[mode].test(load) && load.includes(basename(chunk.fileName))),
          ),
          chunk: {
            ...chunk,
            code: chunk.code,
            imports: chunk.imports,
            moduleIds: chunk.moduleIds.filter((id) => chunk.modules[id]?.renderedLength),
          },
        });
    },
  });
  await build({
    ...common,
    root: projectPath('e2e/bench/minimal-app'),
    plugins: [fromSources, collect('page')],
    worker: { format: 'es', plugins: () => [collect('worker')] },
    build: { write: false, modulePreload: false },
  });
  const sizes = { isolated: { page: 0, worker: 0 }, plain: { page: 0, worker: 0 } };
  for (const { side, modes, chunk } of scripts)
    for (const mode of modes) sizes[mode][side] += gzipSync(chunk.code).length / 1000;
  return { scripts, sizes };
}

/** Gzipped kB of all that grainmill/client exports. */
export async function clientSize(): Promise<number> {
  const rolldownOptions = { input: projectPath('web/client.ts'), preserveEntrySignatures: 'strict' as const };
  const built = await build({ ...common, plugins: [fromSources], build: { write: false, rolldownOptions } });
  const chunks = (built as Rolldown.RolldownOutput).output.filter((file) => file.type === 'chunk');
  return chunks.reduce((sum, { code }) => sum + gzipSync(code).length / 1000, 0);
}

export async function measureSize(): Promise<Result> {
  const { sizes } = await buildMinimalApp();
  const metric = (label: string, must?: number, goal?: number) => ({
    label,
    unit: 'kB',
    targets: { grainmill: { must, goal } },
  });
  return {
    id: SIZE_CASE,
    title: 'size, minified and gzipped',
    metrics: {
      page: metric('page', 42, 36),
      worker: metric('worker', 42, 36),
      plainPage: metric('page, not isolated', 30, 22),
      plainWorker: metric('worker, not isolated'),
      client: metric('grainmill/client', 20),
    },
    subject: 'grainmill',
    samples: {
      grainmill: [
        {
          ...sizes.isolated,
          plainPage: sizes.plain.page,
          plainWorker: sizes.plain.worker,
          client: await clientSize(),
        },
      ],
    },
  };
}
