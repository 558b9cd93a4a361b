// Retakes the README's picture:
//   E2E_SCREENSHOT=docs/demo.png npm run e2e -- demo-screenshot --project chromium

import { writeFileSync } from 'node:fs';
import UPNG from 'upng-js';
import { expect, SUB_PATH, test } from './demo/fixtures.js';

const file = process.env.E2E_SCREENSHOT;
const MOST_BYTES = 300_000;
/** Until the charts are full. */
const WARM_UP_MS = 21_000;

if (file) {
  test('the screenshot is small enough for the README', async ({ demo, site, serve }) => {
    test.setTimeout(180_000);
    await demo.emulateMedia({ colorScheme: 'dark' });
    await demo.goto(await serve(site, { base: SUB_PATH }));
    await demo.waitForTimeout(WARM_UP_MS);
    const box = await demo.locator('#overview').boundingBox();
    const height = Math.ceil((box?.y ?? 0) + (box?.height ?? 0)) + 11;
    const image = UPNG.decode(
      new Uint8Array(await demo.screenshot({ fullPage: true, clip: { x: 0, y: 0, width: 1280, height } }))
        .buffer,
    );
    const png = Buffer.from(UPNG.encode(UPNG.toRGBA8(image), image.width, image.height, 256));
    expect(png.length).toBeLessThan(MOST_BYTES);
    writeFileSync(file, png);
  });
}
