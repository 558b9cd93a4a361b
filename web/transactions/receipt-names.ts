// A receipt's name begins with the time when it was made up, so that old ones can be found without reading them.

/** A receipt whose caller has not deleted it by then, as when its tab was closed, is deleted by any worker. */
export const RECEIPT_LIFE_MS = 14 * 24 * 3_600_000;

export const lineName = (at: number, randomId: string) => `${Math.floor(at)} ${randomId}`;
export const madeAt = (line: string) => Number.parseInt(line, 10);
