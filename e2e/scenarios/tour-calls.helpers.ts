export class Price {
  constructor(cents) {
    this.cents = cents;
  }
  plus(cents) {
    return new Price(this.cents + cents);
  }
}

export const classes = {
  Price,
  URL: { is: (value) => value instanceof URL, encode: (url) => url.href, decode: (href) => new URL(href) },
};
