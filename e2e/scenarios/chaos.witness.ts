// What ran, recorded outside the runtime: a lost worker takes its grains' memory along, and with it
// the evidence of a call that ran twice. Workers write to it directly where memory can be shared, and
// otherwise post each sighting to the page.

export const ACCOUNTS = 16;
export const TELLERS = 3;
/** The sender after the tellers. */
export const PAGE = TELLERS;

const FAULT = 0;
const FAULT_LENGTH = 4;
const SLOTS_PER_ACCOUNT = PAGE + 2;
const activationSlot = (account) => FAULT_LENGTH + account * SLOTS_PER_ACCOUNT;

const OUT_OF_TURN = 1;
const SUPERSEDED = 2;

export function createWitness() {
  const bytes = activationSlot(ACCOUNTS) * Int32Array.BYTES_PER_ELEMENT;
  return new Int32Array(crossOriginIsolated ? new SharedArrayBuffer(bytes) : new ArrayBuffer(bytes));
}

function keepFirstFault(witness, kind, ...details) {
  if (Atomics.compareExchange(witness, FAULT, 0, kind) === 0) witness.set(details, FAULT + 1);
}

/** `activation` names the instance. Without an `id` it has just been activated; ids only ever rise. */
export function see(witness, { account, activation, sender, id }) {
  const slot = activationSlot(account);
  if (id === undefined) {
    Atomics.store(witness, slot, activation);
    return;
  }
  if (Atomics.load(witness, slot) !== activation) keepFirstFault(witness, SUPERSEDED, account, id);
  const before = Atomics.exchange(witness, slot + 1 + sender, id);
  if (before >= id) keepFirstFault(witness, OUT_OF_TURN, account, id, before);
}

export function faultOf(witness) {
  const [kind, account, id, before] = witness;
  if (kind === 0) return undefined;
  if (kind === SUPERSEDED)
    return `Entry ${id} ran on an activation of Account/${account} that had a successor.`;
  return `Entry ${id} ran ${id === before ? 'twice' : `after entry ${before}`} on Account/${account}.`;
}
