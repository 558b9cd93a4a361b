import { inspect } from '@vitest/utils/display';

const channel = new BroadcastChannel('printed');

/** Stands in for the `console.log` on one line of the manual, in the page or in a worker. */
export function print(line, ...values) {
  const texts = values.map((value) =>
    ['string', 'number'].includes(typeof value) ? value : inspect(value, { truncate: 0 }),
  );
  channel.postMessage({ line, text: texts.join(' ') });
}
