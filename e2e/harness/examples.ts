// Turns the ```ts blocks of the manual into files. A file's lines keep the numbers they have in the page.

import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const repository = fileURLToPath(new URL('../..', import.meta.url));

/** The blocks under one heading. */
export interface Project {
  page: string;
  heading: string;
  /** Relative to where the projects are written. */
  folder: string;
  files: Map<string, string>;
}

const HEADING_OR_BLOCK =
  /^#+ (?<heading>.*)|^(?<fence> *`{3,})(?<language>\w*).*\n(?<code>[\s\S]*?)^\k<fence>$/gm;
const FILE_NAME = /^\s*\/\/ (\w[\w./-]*\.ts)\b/;

export function chosenPages(): string[] {
  const docs = readdirSync(join(repository, 'docs')).map((file) => `docs/${file}`);
  const all = ['README.md', ...docs].filter(
    (page) => page.endsWith('.md') && existsSync(join(repository, page)),
  );
  const chosen = process.env.DOCS_PAGE;
  if (chosen && !all.includes(chosen)) throw new Error(`DOCS_PAGE is "${chosen}". The pages are: ${all}.`);
  return chosen ? [chosen] : all;
}

export function readProjects(page: string): Project[] {
  const text = readFileSync(join(repository, page), 'utf8').replaceAll('\r\n', '\n');
  const begin = (heading: string, line: number): Project => ({
    page,
    heading,
    folder: `${page}/${line}`,
    files: new Map(),
  });
  let project = begin('', 0);
  const projects = [project];
  for (const { groups: { heading, language, code = '' } = {}, index } of text.matchAll(HEADING_OR_BLOCK)) {
    const line = text.slice(0, index).split('\n').length;
    if (heading !== undefined) {
      project = begin(heading, line);
      projects.push(project);
    } else if (language === 'ts') {
      const name = FILE_NAME.exec(code)?.[1] ?? `block-${line}.ts`;
      if (project.files.has(name)) throw new Error(`${page}:${line}: a second ${name} under one heading.`);
      project.files.set(name, '\n'.repeat(line) + code);
    }
  }
  const withCode = projects.filter(({ files }) => files.size > 0);
  let grains: string | undefined;
  for (const { files } of withCode) {
    grains = files.get('grains.ts') ?? grains;
    if (grains) files.set('grains.ts', grains);
  }
  return withCode;
}

export function writeProjects(root: string, projects: Project[], rewrite = (code: string) => code): void {
  mkdirSync(root, { recursive: true });
  symlinkSync(join(repository, 'node_modules'), join(root, 'node_modules'), 'junction');
  for (const { folder, files } of projects) {
    for (const [name, code] of files) {
      const file = join(root, folder, name);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, rewrite(code));
    }
  }
}
