// The secret code is all that a device needs to reach its notes on the server. The app makes it, since one that
// a person chose could be guessed.

import { hash } from './note.js';

const SECRET_DIGITS = 24;

/** With four digits that depend on the rest, so that a typing error does not open another, empty shelf. */
const spell = (secret: string) =>
  `${secret}${hash(`check ${secret}`).slice(0, 4)}`.replace(/(.{4})(?=.)/g, '$1-');

export function makeCode(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(SECRET_DIGITS / 2));
  return spell(Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(''));
}

/** Forgives case, spaces and dashes. Its error does not repeat what was typed. */
export function readCode(typed: string): string {
  const digits = typed.toLowerCase().replace(/[^0-9a-z]/g, '');
  const code = spell(digits.slice(0, SECRET_DIGITS));
  if (digits.length > SECRET_DIGITS && code.replaceAll('-', '') === digits) return code;
  throw new Error('That is not a code from this app. Check it for a typing error, or make a new one.');
}

/** A grain's key may appear in logs and errors. The code cannot be worked out from this one. */
export const shelfKeyOf = (code: string) => hash(`shelf ${readCode(code)}`);
