// An app's bundler puts the code that a lazy module shares with ours in the app's entry, and has the lazy
// module import it from there. Then it never runs if that entry is awaiting `start`, and WebKit runs a
// worker's entry a second time. So our own build turns lazy modules into scripts that import nothing: each
// is a function, and the `import()` that loads it passes it the bindings that its source imports.

import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import type { Plugin, Rolldown } from 'vite';
import { bundleLazy, type Script } from './lazy-bundle.js';

const LINKED = '.linked.js';
const quote = JSON.stringify;

/** A call of the script at `path`, and the scripts and imports that it uses. Its names all begin with `prefix`. */
function link(scripts: Map<string, Script>, path: string, prefix: string) {
  const used = new Map<string, string>();
  const imports: string[] = [];
  const callOf = (path: string): string => {
    if (!used.has(path)) used.set(path, `${prefix}script${used.size}`);
    const given = scripts.get(path)?.needs.map(({ from, name }) => {
      if (scripts.has(from)) return `${callOf(from)}.${name}`;
      imports.push(`import { ${name} as ${prefix}${imports.length} } from ${quote(from)};`);
      return prefix + (imports.length - 1);
    });
    return `${used.get(path)}(${given?.join(', ')})`;
  };
  return { call: callOf(path), used: [...used], imports };
}

/**
 * `entries` are the page's and the worker's. Each has its own eager modules, and so its own scripts. `plugins` are for
 * the modules in those.
 */
export function lazyScripts(entries: string[], plugins: Rolldown.Plugin[] = []): Plugin {
  let bundling: Promise<Awaited<ReturnType<typeof bundleLazy>>[]> | undefined;
  let sides: Awaited<typeof bundling & {}> = [];
  const sideOf = (path: string) => sides.find(({ scripts }) => scripts.has(path));
  return {
    name: 'grainmill:lazy-scripts',
    apply: 'build',
    async buildStart() {
      bundling ??= Promise.all(entries.map((entry) => bundleLazy(entry, plugins)));
      sides = await bundling;
    },
    resolveId: {
      order: 'pre',
      handler(source, importer = '') {
        const code = sideOf(source)?.scripts.get(source)?.code;
        if (code && !this.environment.config.build.lib) return source;
        // The package has the script as it is. Bundled again, it could come to import the bundler's helpers.
        if (code) {
          const fileName = `lazy-${createHash('sha256').update(code).digest('hex').slice(0, 8)}.js`;
          this.emitFile({ type: 'asset', fileName, source: code });
          return { id: `./${fileName}`, external: true };
        }
        // A script would bring all that it may need, and the client is held to a size.
        if (sides.some(({ eager }) => eager.has(importer)) || importer.includes('/web/client/')) return null;
        // worker-whole.ts and grainmill/testing import lazy modules outright. They get the same scripts.
        const script = sides
          .map(({ scriptOf }) => scriptOf.get(sourceOf(source, importer)))
          .findLast(Boolean);
        return script && script + LINKED;
      },
    },
    load(id) {
      const path = id.replace(LINKED, '');
      const { scripts } = sideOf(path) ?? {};
      const script = scripts?.get(path);
      if (!scripts || !script || path === id) return script && { code: script.code, map: script.map };
      const { call, used, imports } = link(scripts, path, '$');
      imports.push(...used.map(([path, name]) => `import ${name} from ${quote(path)};`));
      return `${imports.join('\n')}\nexport const { ${script.exports} } = ${call};`;
    },
    transform(code, id) {
      const [side, other] = sides.filter(({ eager }) => eager.has(id));
      if (!side) return null;
      const added: string[] = [];
      const linked = code.replace(/\bimport\(['"](\.[^'"]+)['"]\)/g, (original, source, at) => {
        const path = side.scriptOf.get(sourceOf(source, id));
        if (!path) return original;
        if (other) this.error('A module that both the page and the worker load cannot use import().');
        const { call, used, imports } = link(side.scripts, path, `$${at}_`);
        added.push(...imports);
        const loads = used.map(([path]) => `import(${quote(path)})`);
        return `Promise.all([${loads}]).then(([${used.map(([, name]) => `{ default: ${name} }`)}]) => ${call})`;
      });
      return linked === code ? null : { code: [linked, ...added].join('\n'), map: null };
    },
  };
}

const sourceOf = (specifier: string, importer: string) =>
  posix.join(importer, '..', specifier).replace(/\.js$/, '.ts');
