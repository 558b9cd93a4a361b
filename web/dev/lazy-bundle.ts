// Bundles what one entry loads by `import()` into scripts that import nothing. lazy-plugin.ts says why.

import { dirname, resolve } from 'node:path';
import { build, type OutputChunk, type Plugin } from 'rolldown';
import { parseAst } from 'rolldown/parseAst';
import { normalizePath } from 'vite';

interface Binding {
  /** The path of an eager module, or of another script. */
  from: string;
  name: string;
}

/** Its default export takes `needs`, in order, and returns `exports`. Its body runs only the first time. */
export interface Script {
  needs: Binding[];
  exports: string[];
  code: string;
  map: string;
}

/** The modules that load with `entry`, and those that they name in an `import()`. */
async function scan(entry: string): Promise<{ eager: Set<string>; lazy: Set<string> }> {
  const [eager, lazy] = [new Set([entry]), new Set<string>()];
  await build({
    input: entry,
    write: false,
    plugins: {
      name: 'scan',
      buildEnd() {
        const modules = new Map(
          [...this.getModuleIds()].map((id) => [normalizePath(id), this.getModuleInfo(id)]),
        );
        for (const id of eager) {
          const { importedIds = [], dynamicallyImportedIds = [], code } = modules.get(id) ?? {};
          if (/^export let /m.test(code ?? ''))
            this.error(`${id} exports a variable: a script would keep its first value.`);
          for (const imported of importedIds) eager.add(normalizePath(imported));
          for (const imported of dynamicallyImportedIds) lazy.add(normalizePath(imported));
        }
        for (const id of lazy) if (eager.has(id)) this.error(`${entry} loads ${id} both at once and later.`);
      },
    },
  });
  return { eager, lazy };
}

/** Imports become parameters and exports a result. Each line only moves down by one, to keep the source map. */
function toScript({ code, map, exports }: OutputChunk, pathOf: (source: string) => string): Script {
  const needs: Binding[] = [];
  const parameters: string[] = [];
  const results: string[] = [];
  const nameOf = (node: { name: string } | { value: string }) => ('name' in node ? node.name : node.value);
  let body = code;
  for (const node of parseAst(code).body) {
    if (node.type === 'ImportDeclaration')
      for (const each of node.specifiers) {
        if (each.type !== 'ImportSpecifier') throw new Error(`Import ${node.source.value} by names.`);
        needs.push({ from: pathOf(node.source.value), name: nameOf(each.imported) });
        parameters.push(each.local.name);
      }
    else if (node.type === 'ExportNamedDeclaration')
      results.push(...node.specifiers.map((each) => `${nameOf(each.exported)}: ${nameOf(each.local)}`));
    else continue;
    body =
      body.slice(0, node.start) + body.slice(node.start, node.end).replace(/./g, ' ') + body.slice(node.end);
  }
  return {
    needs,
    exports,
    code: `let $made; export default (${parameters.join(', ')}) => $made ??= (() => {
${body.replace(/^ +$/gm, '')}
return { ${results.join(', ')} };
})();`,
    map: JSON.stringify({ ...map, mappings: `;${map?.mappings}` }),
  };
}

/** The scripts by path, and the path of each lazy module's. Code that two of them share is a third. */
export async function bundleLazy(entry: string, plugins: Plugin[]) {
  const { eager, lazy } = await scan(entry);
  const pathOf = (source: string) =>
    eager.has(normalizePath(source)) ? normalizePath(source) : entry.replace(/ts$/, source.replace('./', ''));
  const { output } = await build({
    input: [...lazy],
    plugins,
    write: false,
    external: (id, _importer, isResolved) => isResolved && eager.has(normalizePath(id)),
    transform: { target: 'es2022' },
    makeAbsoluteExternalsRelative: false,
    preserveEntrySignatures: 'allow-extension',
    treeshake: { moduleSideEffects: 'no-external' },
    experimental: { attachDebugInfo: 'none' },
    output: {
      entryFileNames: '[name].lazy.js',
      chunkFileNames: '[name].lazy.js',
      sourcemap: 'hidden',
      sourcemapPathTransform: (source, mapFile) => resolve(dirname(mapFile), source),
    },
  });
  const scripts = new Map<string, Script>();
  const scriptOf = new Map<string, string>();
  for (const chunk of output.filter((file) => file.type === 'chunk')) {
    if (chunk.dynamicImports.length > 0)
      throw new Error(`${chunk.name} is lazy, and so cannot use import().`);
    scripts.set(pathOf(chunk.fileName), toScript(chunk, pathOf));
    if (chunk.isEntry) scriptOf.set(normalizePath(String(chunk.facadeModuleId)), pathOf(chunk.fileName));
  }
  return { eager, scripts, scriptOf };
}
