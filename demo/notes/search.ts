import type { Writing } from './note.js';

const EXCERPT = 120;
const LEAD = 24;

/** The text before a match, the match, and the text after it. */
export type Excerpt = [string, string, string];

/** Drops case and accents. Each character of normalized text keeps its place. */
export const fold = (text: string) =>
  text
    .normalize()
    .replace(/[\u00c0-\u024f\u0386-\u03ce\u1e00-\u1fff]/g, (letter) => letter.normalize('NFD').charAt(0))
    .toLowerCase()
    .replaceAll('ς', 'σ');

export const searchable = ({ title, text }: Writing) => fold(`${title}\n${text}`);

/** Each is looked for anywhere in a note, since many languages put no space between words. */
export const wordsOf = (query: string) => fold(query).match(/\S+/g) ?? [];

/** Leaves no half of an emoji at either end. */
const cut = (text: string, from: number, to: number) => text.slice(from, to).replace(/\p{Surrogate}/gu, '');

export function excerptOf(original: string, words: string[] = []): Excerpt {
  const folded = words.length > 0 ? fold(original) : '';
  const word = words.find((each) => folded.includes(each));
  if (!word) return [cut(original, 0, EXCERPT), '', ''];
  const text = original.normalize();
  const from = folded.indexOf(word);
  const to = from + word.length;
  const lead = from > LEAD ? `…${cut(text, from - LEAD, from)}` : text.slice(0, from);
  return [lead, text.slice(from, to), cut(text, to, to + EXCERPT)];
}
