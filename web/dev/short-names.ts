// A minifier cannot shorten the name of a property, since it does not know who else uses it. Our build does know, and
// gives short names to the members of the runtime's own classes, and to the core's exports. It goes by name alone, so a
// name is left as it is, everywhere, if anything outside this build could ever see it:
//
// - the public types have it, or those of JavaScript and the DOM;
// - a string has it, or an object literal as a key. That is all that is stored, or sent to another thread;
// - a type has it outside the folders that deal only with each other, and so may describe data or a host's API.

import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { arch, platform } from 'node:os';
import { dirname, join, posix } from 'node:path';
import { normalizePath } from 'vite';
import { plainFields } from './plain-fields.js';
import { type Edit, edit, type Node, parse, walk } from './syntax.js';

const NOT_RUNTIME = /^tests\/|\.(test|test-d|fixture|check)\.ts$|^dev\/(?!hot-)/;
const INWARD_FOLDERS = /^(base|platform|calls|activation|region)\//;
const EXPORT_SECTION = 7;
const LETTERS = 'etnrisoaclupdfhmgvbywxkjqzETNRISOACLUPDFHMGVBYWXKJQZ';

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

/** The short name of each property that may have one, given the sources by their paths in web/, and the core's exports. */
export function chooseNames(sources: Map<string, string>, operations: string[] = []): Map<string, string> {
  const programs = new Map([...sources].map(([file, code]) => [file, parse(code)]));
  const kept = new Set([...platformNames(), ...publicNames(programs)]);
  const members = new Set(operations);
  const uses = new Map(operations.map((name) => [name, 0]));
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

export function shorten(code: string, names: Map<string, string>): string {
  const edits: Edit[] = [];
  walk(parse(code), (node) => {
    const { name, start } = propertyOf(node) ?? {};
    const short = names.get(name);
    if (short) edits.push([start, start + name.length, node.shorthand ? `${short}: ${name}` : short]);
  });
  return edit(code, edits);
}

/** A length as Wasm writes it, and where it ends. */
function lengthAt(wasm: Buffer, start: number): [length: number, end: number] {
  const byte = wasm[start] as number;
  if (byte < 128) return [byte, start + 1];
  const [higher, end] = lengthAt(wasm, start + 1);
  return [byte - 128 + higher * 128, end];
}

/** Gives the core's exports their short names. */
export function shortenExports(wasm: Buffer, names: Map<string, string>): Buffer {
  let [size, start] = [0, 8];
  for (let id = 0; id !== EXPORT_SECTION; ) {
    id = wasm[start + size] as number;
    [size, start] = lengthAt(wasm, start + size + 1);
  }
  let section = wasm.toString('latin1', start, start + size);
  const withLength = (name: string) => String.fromCharCode(name.length) + name;
  for (const [name, short] of names) section = section.replace(withLength(name), withLength(short));
  // Its size takes two bytes, before and after.
  const head = Buffer.from([128 + (section.length % 128), section.length >> 7]);
  const parts = [
    wasm.subarray(0, start - 2),
    head,
    Buffer.from(section, 'latin1'),
    wasm.subarray(start + size),
  ];
  return Buffer.concat(parts);
}

/** `folder` is web/, with its last slash. */
export function shortNames(folder: string) {
  const sources = new Map<string, string>();
  let names: Map<string, string> | undefined;
  const core = () => readFileSync(`${folder}../build/core.wasm`);
  return {
    name: 'grainmill:short-names',
    apply: 'build' as const,
    buildStart() {
      if (names) return;
      for (const file of readdirSync(folder, { recursive: true, encoding: 'utf8' }).map(normalizePath).sort())
        if (file.endsWith('.ts') && !NOT_RUNTIME.test(file))
          sources.set(file, readFileSync(folder + file, 'utf8'));
      const exported = WebAssembly.Module.exports(new WebAssembly.Module(core()));
      names = chooseNames(
        sources,
        exported.map(({ name }) => name),
      );
    },
    transform: {
      order: 'pre' as const,
      handler(code: string, id: string) {
        if (names && normalizePath(id).endsWith('/build/core-hex.js'))
          return { code: `export default '${shortenExports(core(), names).toString('hex')}';`, map: null };
        const file = normalizePath(id).replace(folder, '');
        if (!names || !sources.has(file)) return null;
        const isOnCallPath = INWARD_FOLDERS.test(file) || file.startsWith('codec/');
        return { code: shorten(isOnCallPath ? plainFields(code) : code, names), map: null };
      },
    },
  };
}
