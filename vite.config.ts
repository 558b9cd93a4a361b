import { fileURLToPath } from 'node:url';
import { normalizePath, type Plugin, type Rolldown, type UserConfig } from 'vite';
import { defineConfig } from 'vitest/config';
import { lazyScripts } from './web/dev/lazy-plugin.js';
import { shortNames } from './web/dev/short-names.js';
import { grainmill } from './web/vite.js';

const path = (file: string) => normalizePath(fileURLToPath(new URL(file, import.meta.url)));
const entries = ['index', 'worker', 'vite', 'testing', 'react', 'server', 'client'];
/** Only the plugin names these, under a dev server. */
const hotEntries = ['hot-index', 'hot-worker'];

const sourceAliases = [
  { find: /^grainmill$/, replacement: path('web/index.ts') },
  { find: /^grainmill\/worker$/, replacement: path('web/worker.ts') },
  { find: /^grainmill\/react$/, replacement: path('web/react.ts') },
  { find: /^grainmill\/(server|client)$/, replacement: path('web/$1.ts') },
  { find: /^grainmill\/testing$/, replacement: path('web/testing.ts') },
];

/** What the package's build does to the sources. */
function building(plugin: Plugin & Rolldown.Plugin = shortNames(path('web/'))): Plugin[] {
  return [plugin, lazyScripts([path('web/index.ts'), path('web/worker.ts')], [plugin])];
}

function withSources(plugins: Plugin[]): Plugin[] {
  const config = () => ({ resolve: { alias: sourceAliases }, worker: { plugins: () => plugins } });
  return [...plugins, { name: 'from-sources', config }];
}

/** For an app in this repository: points the package's names at its sources, and builds them as the package is. */
export const fromSources = withSources(building());
/** The same, but properties keep their names, and `plugin` sees every module. */
export const fromSourcesWith = (plugin: Plugin & Rolldown.Plugin) => withSources(building(plugin));

const demo = (): UserConfig => ({
  root: path('demo'),
  base: './',
  plugins: [grainmill({ serviceWorker: true, server: 'notes/server.ts' }), fromSources],
  // The scan for dependencies stops at the name 'grainmill', and so misses these.
  optimizeDeps: {
    include: ['comlink', 'idb', 'devalue', 'react', 'react-dom/client'],
  },
  build: {
    outDir: path('build/demo'),
    emptyOutDir: true,
    rolldownOptions: { input: ['index', 'bench', 'notes'].map((page) => path(`demo/${page}.html`)) },
  },
});

const notForProduction = ['web/dev/', 'web/testing', 'web/storage/memory', 'web/platform/date-clock'];

/** What is eager must not take in the other side's code, or a script that is meant to load later. */
const keepEntriesApart: Plugin = {
  name: 'keep-entries-apart',
  generateBundle(_options, bundle) {
    const barred = {
      'index.js': ['web/activation/', 'web/hosts/worker/', ...notForProduction],
      'client.js': ['web/activation/', 'web/hosts/', ...notForProduction],
      'worker.js': ['web/hosts/page/', 'web/hosts/pool/', 'build/core-hex.js', ...notForProduction],
    };
    for (const [entry, prefixes] of Object.entries(barred)) {
      const loaded = new Set([entry]);
      for (const file of loaded) {
        const chunk = bundle[file];
        if (file.includes('lazy-')) this.error(`dist/${entry} must load ${file} only when it is needed.`);
        if (chunk?.type !== 'chunk') continue;
        const stray = chunk.moduleIds.find((id) => prefixes.some((prefix) => id.startsWith(path(prefix))));
        if (stray) this.error(`dist/${entry} must not load ${stray}, but does through ${file}.`);
        for (const imported of chunk.imports) loaded.add(imported);
      }
    }
  },
};

const packageBundling = {
  external: ['vite', 'react', /^node:/],
  output: { chunkFileNames: 'chunk-[hash].js' },
  // Otherwise comments name each module's path, and the package depends on where it was built.
  experimental: { attachDebugInfo: 'none' },
} satisfies Rolldown.InputOptions & { output: Rolldown.OutputOptions };

const packageCode = (): UserConfig => ({
  plugins: [building(), keepEntriesApart],
  build: {
    target: 'es2022',
    minify: false,
    license: { fileName: 'THIRD-PARTY-LICENSES.md' },
    lib: {
      entry: [...entries, ...hotEntries, 'worker-whole'].map((entry) => path(`web/${entry}.ts`)),
      formats: ['es'],
    },
    rolldownOptions: packageBundling,
  },
});

/** The bundler moves some doc comments to the end of the line before, where editors do not look. */
const restoreDocComments: Plugin = {
  name: 'restore-doc-comments',
  generateBundle(_options, bundle) {
    for (const chunk of Object.values(bundle)) {
      if (chunk.type !== 'chunk') continue;
      chunk.code = chunk.code.replace(/(?<=\S) (\/\*\*.*\*\/)(\n *)/g, '$2$1$2');
    }
  },
};

/** Bundles tsc's declarations. Entries share a chunk, so that a `Grain` is one type in all of them. */
const packageTypes = async (): Promise<UserConfig> => {
  const { dts } = await import('rolldown-plugin-dts');
  return {
    plugins: [dts({ dtsInput: true, emitDtsOnly: true }), restoreDocComments],
    oxc: false,
    resolve: { alias: [{ find: /^.*\/build\/core\.js$/, replacement: path('build/core.d.ts') }] },
    build: {
      emptyOutDir: false,
      minify: false,
      lib: {
        entry: Object.fromEntries(entries.map((entry) => [entry, path(`build/types/web/${entry}.d.ts`)])),
        formats: ['es'],
      },
      rolldownOptions: packageBundling,
    },
  };
};

const unitTests = (): UserConfig => ({
  resolve: { alias: sourceAliases },
  test: {
    include: ['{web,core-as,demo}/**/*.test.ts'],
    // By default one core is left idle, which on two is half.
    maxWorkers: '100%',
    // Or else each file loads the runtime anew, and runs it before the engine has optimized it.
    isolate: false,
    // Only for a hang. No test is timed.
    testTimeout: 60_000,
  },
});

const modes: Record<string, () => UserConfig | Promise<UserConfig>> = {
  package: packageCode,
  types: packageTypes,
  test: unitTests,
};

export default defineConfig(({ mode }) => (modes[mode] ?? demo)());
