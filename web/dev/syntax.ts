// For the parts of the build that rewrite the runtime's sources.

import { parseAst } from 'rolldown/parseAst';

// biome-ignore lint/suspicious/noExplicitAny: a node of any kind
export type Node = any;

export const parse = (code: string) => parseAst(code, { lang: 'ts' });

/** Goes into a node's children unless `visit` returns false. */
export function walk(node: Node, visit: (node: Node, parent: Node) => unknown, parent?: Node): void {
  if (Array.isArray(node)) for (const each of node) walk(each, visit, parent);
  else if (node?.type && visit(node, parent) !== false)
    for (const child of Object.values(node)) if (typeof child === 'object') walk(child, visit, node);
}

export type Edit = [start: number, end: number, text: string];

/** Edits must leave every line where it is, so that source maps still lead to the right one. */
export const edit = (code: string, edits: Edit[]): string =>
  edits
    .sort(([a], [b]) => b - a)
    .reduce((edited, [start, end, text]) => edited.slice(0, start) + text + edited.slice(end), code);
