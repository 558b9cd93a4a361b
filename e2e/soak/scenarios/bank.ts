// bank.soak.ts finds it here, in the built site.
export { Bank } from '../../scenarios/chaos.bank.js';
