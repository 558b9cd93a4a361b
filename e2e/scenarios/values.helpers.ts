export class StockError extends RangeError {
  name = 'StockError';
  constructor(item, options) {
    super(`No more ${item}`, options);
    this.item = item;
  }
}
