export class SoldOut extends Error {}

export class Point {
  constructor(x, y) {
    Object.assign(this, { x, y });
  }
}

export const errors = { SoldOut };
export const classes = { Point };
