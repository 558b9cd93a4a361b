import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: { include: ['{web,core-as,demo}/**/*.test.ts'] },
});
