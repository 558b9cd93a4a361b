export class Refusal extends Error {
  name = 'Refusal';
  limit = 7;
}

export class Money {
  cents = 250;
}

export const classes = { Money };
export const errors = { Refusal };
