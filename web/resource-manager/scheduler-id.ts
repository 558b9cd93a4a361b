import type { Rule } from '../base/options.js';

let lastId = 0;

/** A new identifier, for one scheduler to return from `getId` for as long as it lives. */
export function getSchedulerId(): number {
  return ++lastId;
}

export const aSchedulerId: Rule = [
  (id) => typeof id === 'number' && Number.isInteger(id) && id > 0 && id <= lastId,
  'a number from getSchedulerId()',
];
