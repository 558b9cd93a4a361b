import { join } from 'node:path';
import { expect } from './harness/fixtures.js';
import { bin, checkout, run } from './packaging/commands.js';
import { eventually, INSTALL_TIMEOUT_MS, test } from './packaging/fixtures.js';
import { app } from './packaging/installed.js';
import { type Files, filesOf, filesOfApp, pageFor, promisedLogs, writeFiles } from './packaging/manual.js';

test.describe.configure({ timeout: INSTALL_TIMEOUT_MS });

const recipe = (heading: string) => filesOf('docs/recipes.md', heading);
const hotReload = recipe('Hot reload');
const ui = recipe('Live values in a UI');
const react = { ...ui, ...recipe('React') };

/** Writes the files, with the manual's Vite configuration, into a new folder of the installed app. */
async function write(name: string, files: Files): Promise<[project: string, root: string]> {
  const project = await app();
  const root = join(project, 'recipes', `${name}-${test.info().testId}`);
  writeFiles(root, { ...filesOf('docs/deployment.md', 'The Vite plugin'), ...files });
  return [project, root];
}

test('the recipes type-check against the installed package', async () => {
  const sources: string[] = [];
  for (const [name, files] of Object.entries({ hotReload, react })) {
    const [, root] = await write(name, files);
    sources.push(...Object.keys(files).map((file) => join(root, file)));
  }
  const options = '--noEmit --strict --skipLibCheck --module preserve --jsx react-jsx --types vite/client';
  expect(await run(await app(), bin(checkout, 'tsc'), ...options.split(' '), ...sources)).toBe('');
});

const COUNT_WORKERS = `<script>
  window.workers = new Set();
  window.Worker = class extends Worker {
    constructor(...args) { super(...args); workers.add(this); }
    terminate() { super.terminate(); workers.delete(this); }
  };
</script>`;

function editor(root: string, files: Files) {
  const edited = { ...files };
  return (file: string, from: string, to: string) => {
    expect(edited[file]).toContain(from);
    edited[file] = String(edited[file]).replace(from, to);
    writeFiles(root, { [file]: edited[file] });
  };
}

const SAVING = `static options = { persistent: true };
  onDeactivate() { return this.ctx.writeState(); }
  state =`;
const STOPPING = `import.meta.hot.dispose(() => runtime.stop());
import.meta.hot.on('vite:beforeFullReload', () => runtime.stop());`;
const stopsOnDispose = {
  'grains.ts': String(hotReload['grains.ts']).replace('state =', SAVING),
  'main.ts': hotReload['main.ts'] + STOPPING,
};

for (const [how, files] of [
  ['', hotReload],
  [', also in an app that saves and stops on dispose', stopsOnDispose],
] as const) {
  test(`hot reload ends the old workers, and keeps state through edits to both files${how}`, async ({
    tab,
    viteDev,
  }) => {
    const [project, root] = await write('hot', {
      ...files,
      'index.html': pageFor('main.ts') + COUNT_WORKERS,
    });
    const edit = editor(root, files);
    async function replacing(...change: Parameters<typeof edit>) {
      expect(await tab.evaluate('(window.before = [...workers]).length')).toBeGreaterThan(0);
      edit(...change);
      await eventually(tab, 'before.some((worker) => workers.has(worker))', false);
    }
    await tab.goto(await viteDev(project, root));
    await eventually(tab, 'logs', promisedLogs(files['main.ts']));
    await replacing('main.ts', 'add(1)', 'add(10)');
    await eventually(tab, 'logs', ['1', '11']);
    await replacing('grains.ts', '+= n', '+= 10 * n');
    await replacing('main.ts', 'add(10)', 'add(100)');
    await eventually(tab, 'logs', ['1', '11', '1011']);
  });
}

const FRAMEWORKS = `
  import { svelte } from '@sveltejs/vite-plugin-svelte';
  import react from '@vitejs/plugin-react';
  import vue from '@vitejs/plugin-vue';
  import { grainmill } from 'grainmill/vite';
  export default { plugins: [grainmill(), react(), vue(), svelte()] };`;
const MOUNT_ALL = `
  import { createElement, StrictMode } from 'react';
  import { createRoot } from 'react-dom/client';
  import { mount } from 'svelte';
  import { createApp, h, ref } from 'vue';
  import SvelteLikes from './Likes.svelte';
  import ReactLikes from './Likes.tsx';
  import VueLikes from './Likes.vue';
  const place = () => document.body.appendChild(document.createElement('div'));
  const [root, vuePost] = [createRoot(place()), ref()];
  const props = $state({ post: 'a' });
  window.show = (post) => {
    root.render(createElement(StrictMode, null, createElement(ReactLikes, { post })));
    vuePost.value = props.post = post;
  };
  show('a');
  createApp(() => h(VueLikes, { post: vuePost.value })).mount(place());
  mount(SvelteLikes, { target: place(), props });`;

test('React, Vue and Svelte show one live value, through a change of key and through edits', async ({
  tab,
  viteDev,
}) => {
  const files = { ...react, ...recipe('Vue'), ...recipe('Svelte') };
  const [project, root] = await write('ui', {
    ...files,
    'vite.config.ts': FRAMEWORKS,
    'mount.svelte.js': MOUNT_ALL,
    'index.html': pageFor('mount.svelte.js') + COUNT_WORKERS,
  });
  const edit = editor(root, files);
  const buttons = "[...document.querySelectorAll('button')]";
  const allShow = (text: string) =>
    eventually(tab, `${buttons}.map((each) => each.textContent)`, [text, text, text]);
  const clickAll = () => tab.evaluate(`${buttons}.forEach((each) => each.click())`);

  await tab.goto(await viteDev(project, root));
  await allShow('0');
  await clickAll();
  await allShow('3');
  await tab.evaluate("logs.push('not reloaded'), show('b')");
  await allShow('0');
  await clickAll();
  await clickAll();
  await allShow('6');

  edit('grains.ts', 'return this.state.count', 'return 10 * this.state.count');
  await allShow('60');

  // The frameworks' plugins run the components again, and with them the module that calls start.
  await tab.evaluate('void (window.before = [...workers])');
  edit('runtime.ts', '({ worker })', '({ worker, callTimeoutMs: 40_000 })');
  await eventually(tab, 'before.some((worker) => workers.has(worker))', false);
  await allShow('60');
  await clickAll();
  await allShow('90');
  await tab.evaluate("show('a')");
  await allShow('30');
  expect(await tab.evaluate('logs')).toEqual(['not reloaded']);
});

const RENDER_ALL = `
  import { createElement } from 'react';
  import { renderToString } from 'react-dom/server';
  import { render } from 'svelte/server';
  import { createSSRApp } from 'vue';
  import { renderToString as renderVue } from 'vue/server-renderer';
  import SvelteLikes from './Likes.svelte';
  import ReactLikes from './Likes.tsx';
  import VueLikes from './Likes.vue';
  const props = { post: 'a' };
  console.log(renderToString(createElement(ReactLikes, props)));
  console.log(await renderVue(createSSRApp(VueLikes, props)), render(SvelteLikes, { props }).body);`;

test('React, Vue and Svelte render their placeholders on a server', async () => {
  const files = { ...react, ...recipe('Vue'), ...recipe('Svelte'), 'render.js': RENDER_ALL };
  const [project, root] = await write('server', { ...files, 'vite.config.ts': FRAMEWORKS });
  await run(root, bin(project, 'vite'), 'build', '--ssr', 'render.js');
  const html = await run(root, process.execPath, 'dist/render.js');
  expect(html.match(/<button disabled(="")?>…<\/button>/g)).toHaveLength(3);
});

test('one entry serves both Comlink and grainmill', async ({ tab, viteDev }) => {
  const files = filesOfApp('beside-comlink');
  await tab.goto(await viteDev(...(await write('comlink', { ...files, 'index.html': pageFor('main.ts') }))));
  await eventually(tab, 'logs', promisedLogs(files['main.ts']));
});
