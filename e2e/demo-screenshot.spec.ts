// Retakes the README's picture, on a machine that is doing nothing else:
//   E2E_SCREENSHOT=docs/demo.png npm run e2e -- demo-screenshot --project chromium

import { writeFileSync } from 'node:fs';
import UPNG from 'upng-js';
import { expect, SUB_PATH, test } from './demo/fixtures.js';

const file = process.env.E2E_SCREENSHOT;
const MOST_BYTES = 300_000;
/** Until the charts are full. */
const WARM_UP_MS = 21_000;
/** The picture stands under the claim that the page stays smooth. */
const LEAST_FPS = 50;
const MOST_SHOTS = 10;
const WIDTH = 1280;

/** In the page. The list grows by every frame rate that is shown. */
function watchFrameRate(): number[] {
  const readings: number[] = [];
  const meter = document.getElementById('frame-rate') as HTMLElement;
  new MutationObserver(() => readings.push(Number(meter.textContent))).observe(meter, { childList: true });
  return readings;
}

/** In the page. At a new place the fractal begins empty, and its corners come last. */
function isFractalWhole(): boolean {
  const canvas = document.getElementById('fractal') as HTMLCanvasElement;
  return Boolean(canvas.getContext('2d')?.getImageData(0, 0, 1, 1).data[3]);
}

if (file) {
  test('the screenshot shows a smooth page, and is small enough for the README', async ({
    demo,
    site,
    serve,
  }) => {
    test.setTimeout(180_000);
    await demo.emulateMedia({ colorScheme: 'dark' });
    await demo.goto(await serve(site, { base: SUB_PATH }));
    await expect(demo.locator('#overview .chip').first()).toBeVisible();
    // A full-page screenshot would resize the page, and so cost frames itself.
    const box = await demo.locator('#overview').boundingBox();
    await demo.setViewportSize({ width: WIDTH, height: Math.ceil((box?.y ?? 0) + (box?.height ?? 0)) + 11 });
    const watched = await demo.evaluateHandle(watchFrameRate);

    await demo.waitForTimeout(WARM_UP_MS);
    const warmUp = (await watched.jsonValue()).toSorted((a, b) => a - b);
    const median = warmUp[warmUp.length >> 1] ?? 0;
    console.log(`The median frame rate is ${median}.`);
    expect(median, 'The page is not smooth. Is the machine busy?').toBeGreaterThanOrEqual(LEAST_FPS);

    for (let shots = 0; shots < MOST_SHOTS; shots++) {
      await demo.waitForFunction(isFractalWhole, undefined, { polling: 500 });
      const shownBefore = (await watched.jsonValue()).length - 1;
      const shot = await demo.screenshot();
      // The picture has one of these readings.
      if (Math.min(...(await watched.jsonValue()).slice(shownBefore)) >= LEAST_FPS) {
        const image = UPNG.decode(new Uint8Array(shot).buffer);
        const png = Buffer.from(UPNG.encode(UPNG.toRGBA8(image), image.width, image.height, 256));
        expect(png.length).toBeLessThan(MOST_BYTES);
        return writeFileSync(file, png);
      }
      await demo.waitForTimeout(2000);
    }
    throw new Error(`The frame rate fell below ${LEAST_FPS} during each of ${MOST_SHOTS} screenshots.`);
  });
}
