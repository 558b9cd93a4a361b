import { grainmill } from 'grainmill/vite';
import { defineConfig } from 'vite';

export default defineConfig({ base: './', plugins: [grainmill({ serviceWorker: true })] });
