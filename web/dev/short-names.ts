// A minifier cannot shorten the name of a property, since it does not know who else uses it. Our build does know, and
// gives short names to the members of the runtime's own classes. It goes by name alone, so a name is left as it is,
// everywhere, if anything outside this build could ever see it:
//
// - the public types have it, or those of JavaScript and the DOM;
// - a string has it, or an object literal as a key. That is all that is stored, or sent to another thread;
// - a type has it outside the folders that deal only with each other, and so may describe data or a host's API.

import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { arch, platform } from 'node:os';
import { dirname, join, posix } from 'node:path';
import { parseAst } from 'rolldown/parseAst';
import { normalizePath } from 'vite';

const NOT_RUNTIME = /^tests\/|\.(test|test-d|fixture|check)\.ts$|^dev\/(?!hot-)/;
const INWARD_FOLDERS = /^(base|platform|calls|activation|region)\//;
const LETTERS = 'etnrisoaclupdfhmgvbywxkjqzETNRISOACLUPDFHMGVBYWXKJQZ';

// biome-ignore lint/suspicious/noExplicitAny: a node of any kind
type Node = any;

/** Goes into a node's children unless `visit` returns false. */
function walk(node: Node, visit: (node: Node, parent: Node) => unknown, parent?: Node): void {
  if (Array.isArray(node)) for (const each of node) walk(each, visit, parent);
  else if (node?.type && visit(node, parent) !== false)
    for (const child of Object.values(node)) if (typeof child === 'object') walk(child, visit, node);
}

const parse = (code: string) => parseAst(code, { lang: 'ts' });
const isMember = ({ type }: Node) => /^(TSAbstract)?(Method|Property)Definition$/.test(type);

/** The identifier with which this node names a property, if it does. */
function propertyOf(node: Node): Node {
  const name = node.type === 'MemberExpression' ? node.property : node.key;
  return !node.computed && name?.type === 'Identifier' ? name : undefined;
}

function platformNames(): string[] {
  const compiler = createRequire(import.meta.url).resolve('typescript/package.json');
  const native = `@typescript/typescript-${platform()}-${arch()}/package.json`;
  const folder = join(dirname(createRequire(compiler).resolve(native)), 'lib');
  return readdirSync(folder)
    .filter((file) => file.endsWith('.d.ts'))
    .flatMap(
      (file) =>
        readFileSync(join(folder, file), 'utf8').match(/(?<=^\s+(readonly )?)\w+(?=\??[:(<])/gm) ?? [],
    );
}

/** Every name in the declarations that the entries export, and in those that these mention. */
function publicNames(programs: Map<string, Node>): Set<string> {
  const names = new Set<string>();
  const seen = new Set<string>();
  /** Without a name, it follows all that the file exports. */
  const follow = (file: string, name?: string) => {
    if (seen.has(`${file} ${name}`)) return;
    seen.add(`${file} ${name}`);
    for (const statement of programs.get(file)?.body ?? []) {
      const { source, specifiers = [], declaration } = statement;
      const isWanted = (id: Node) => (name ? id?.name === name : statement.type.startsWith('Export'));
      const from = source ? posix.join(file, '..', source.value).replace(/js$/, 'ts') : file;
      if (statement.type === 'ExportAllDeclaration') follow(from, name);
      for (const { local, exported, imported } of specifiers)
        if (isWanted(exported ?? local)) follow(from, (imported ?? local).name);
      for (const each of (declaration ?? statement).declarations ?? [declaration ?? statement])
        if (each.id && isWanted(each.id))
          walk(each, (node, parent) => {
            if (node.type === 'Identifier' && node === parent.key) names.add(node.name);
            else if (node.type === 'Identifier') follow(file, node.name);
            return node.type !== 'BlockStatement' && node.key?.type !== 'PrivateIdentifier';
          });
    }
  };
  for (const file of programs.keys()) if (!file.includes('/') && !file.startsWith('hot-')) follow(file);
  return names;
}

/** The short name of each property that may have one, given the sources by their paths in web/. */
export function chooseNames(sources: Map<string, string>): Map<string, string> {
  const programs = new Map([...sources].map(([file, code]) => [file, parse(code)]));
  const kept = new Set([...platformNames(), ...publicNames(programs)]);
  const members = new Set<string>();
  const uses = new Map<string, number>();
  for (const [file, program] of programs)
    walk(program, (node, parent) => {
      if (node.type === 'Literal') kept.add(node.value);
      const name = propertyOf(node)?.name;
      if (!name) return;
      uses.set(name, (uses.get(name) ?? 0) + 1);
      if (isMember(node)) members.add(name);
      else if (parent.type === 'ObjectExpression') kept.add(name);
      else if (node.type.endsWith('Signature') && !INWARD_FOLDERS.test(file)) kept.add(name);
    });
  const free = ['', ...LETTERS]
    .flatMap((first) => [...LETTERS].map((last) => first + last))
    .filter((name) => !kept.has(name) && !uses.has(name));
  const byUse = [...members]
    .filter((name) => !kept.has(name))
    .sort((a, b) => Number(uses.get(b)) - Number(uses.get(a)));
  return new Map(byUse.map((name, index) => [name, free[index] as string]));
}

/** Every line stays where it is, so source maps still lead to the right one. */
export function shorten(code: string, names: Map<string, string>): string {
  const edits: [start: number, end: number, text: string][] = [];
  walk(parse(code), (node) => {
    const { name, start } = propertyOf(node) ?? {};
    const short = names.get(name);
    if (short) edits.push([start, start + name.length, node.shorthand ? `${short}: ${name}` : short]);
  });
  return edits
    .sort(([a], [b]) => b - a)
    .reduce((edited, [start, end, text]) => edited.slice(0, start) + text + edited.slice(end), code);
}

/** `folder` is web/, with its last slash. */
export function shortNames(folder: string) {
  const sources = new Map<string, string>();
  let names: Map<string, string> | undefined;
  return {
    name: 'grainmill:short-names',
    apply: 'build' as const,
    buildStart() {
      if (names) return;
      for (const file of readdirSync(folder, { recursive: true, encoding: 'utf8' }).map(normalizePath).sort())
        if (file.endsWith('.ts') && !NOT_RUNTIME.test(file))
          sources.set(file, readFileSync(folder + file, 'utf8'));
      names = chooseNames(sources);
    },
    transform: {
      order: 'pre' as const,
      handler(code: string, id: string) {
        const isRuntime = sources.has(normalizePath(id).replace(folder, ''));
        return names && isRuntime ? { code: shorten(code, names), map: null } : null;
      },
    },
  };
}
