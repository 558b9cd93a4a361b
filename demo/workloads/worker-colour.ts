/** Red, green and blue. Both stages are dark in either theme. */
export type Colour = number[];

const MAIN_THREAD: Colour = [237, 235, 230];
const WORKERS: Colour[] = [
  [69, 208, 221],
  [247, 174, 69],
  [255, 134, 191],
  [179, 155, 255],
  [155, 214, 107],
  [127, 170, 255],
  [255, 138, 107],
  [243, 231, 122],
];

export const workerColour = (workerId: number | undefined): Colour =>
  workerId === undefined ? MAIN_THREAD : (WORKERS.at((workerId - 1) % WORKERS.length) as Colour);

export const css = (colour: Colour) => `rgb(${colour.map(Math.round).join(' ')})`;
