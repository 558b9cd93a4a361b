// A page shares memory with its workers only if it comes with two headers. Vite's own servers can send them. For a
// host that cannot, a build holds a service worker that adds them from inside the browser.

import type { OutgoingHttpHeaders } from 'node:http';
import { posix } from 'node:path';
import type { Connect, Plugin, PreviewServer, ResolvedConfig, Rolldown, ViteDevServer } from 'vite';

const HEADERS = {
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
};

/** Browsers look for a service worker's updates at the URL that it was installed from, so this name must stay. */
const FILE = 'coi-serviceworker.js';

/** A page runs it to register it, and then it runs as the service worker. */
const SCRIPT = `if (self.document) {
  register(document.currentScript.src).catch((error) => console.warn('grainmill could not isolate this page:', error));
} else {
  addEventListener('install', () => skipWaiting());
  addEventListener('fetch', (event) => {
    // Only pages and workers need the headers. All other requests go their way untouched.
    const { mode, destination } = event.request;
    if (mode === 'navigate' || destination.endsWith('worker')) event.respondWith(fetch(event.request).then(isolate));
  });
}

async function register(url) {
  if (crossOriginIsolated) return;
  const workers = navigator.serviceWorker;
  // If this one serves the page already, as in a frame of a page that is not isolated, a reload would not help.
  if (!workers || workers.controller?.scriptURL === url) return;
  const { installing, waiting, active } = await workers.register(url);
  const worker = installing ?? waiting ?? active;
  while (worker.state !== 'activated') await new Promise((resolve) => worker.addEventListener('statechange', resolve));
  // It stays pending for a page outside the worker's scope.
  await workers.ready;
  location.reload();
}

function isolate(response) {
  // Redirects, and responses that may have no body, show nothing and cannot be rebuilt.
  if ([0, 204, 205, 304].includes(response.status)) return response;
  const isolated = new Response(response.body, response);
  for (const header of ${JSON.stringify(Object.entries(HEADERS))}) isolated.headers.set(...header);
  return isolated;
}
`;

/** Vite leaves its configured headers off a 304, and WebKit refuses a worker script without them. */
function sendHeaders(configured: OutgoingHttpHeaders = {}): Connect.NextHandleFunction {
  const own = new Map(Object.entries(configured).map(([name, value]) => [name.toLowerCase(), value]));
  return (_request, response, next) => {
    for (const [name, value] of Object.entries(HEADERS)) {
      if (!response.hasHeader(name)) response.setHeader(name, own.get(name.toLowerCase()) ?? value);
    }
    next();
  };
}

/** The service worker's URL, as a file of the build sees it. It must have the page's origin, even if assets do not. */
function urlFrom(file: string, base: string): string {
  if (/^\/(?!\/)/.test(base)) return base + FILE;
  return posix.relative(posix.dirname(posix.join('/', file)), `/${FILE}`);
}

/** Code for the start of a script, which does what a tag in the page would. */
function loaderIn(file: string, base: string): string {
  const isOnOtherOrigin = /^(\w+:)?\/\//.test(base);
  const url = isOnOtherOrigin
    ? JSON.stringify(`/${FILE}`)
    : `new URL(${JSON.stringify(urlFrom(file, base))}, import.meta.url)`;
  const tag = `Object.assign(document.createElement('script'), { src: ${url} })`;
  return `if (globalThis.document && !crossOriginIsolated) document.head.append(${tag});`;
}

export function isolation(
  wantsServiceWorker: boolean,
  getConfig: () => ResolvedConfig,
): Pick<Plugin, 'generateBundle' | 'intro'> & {
  configureServer(server: ViteDevServer): void;
  configurePreviewServer(server: PreviewServer): void;
} {
  /** From Vite 6, one build can have several environments, each with a configuration of its own. */
  function baseIfNeeded(environment: Rolldown.PluginContext['environment'] | undefined) {
    const { command, base, build } = environment?.config ?? getConfig();
    return wantsServiceWorker && command === 'build' && !build.ssr ? base : undefined;
  }
  return {
    configureServer({ middlewares, config }) {
      middlewares.use(sendHeaders(config.server.headers));
    },
    configurePreviewServer({ middlewares, config }) {
      middlewares.use(sendHeaders(config.preview.headers));
    },
    // After Vite has written its pages. `transformIndexHtml` would do too, but SvelteKit warns of any plugin that has it.
    generateBundle: {
      order: 'post',
      handler(_options, bundle) {
        const base = baseIfNeeded(this.environment);
        if (base === undefined) return;
        for (const page of Object.values(bundle)) {
          if (page.type !== 'asset' || !page.fileName.endsWith('.html') || typeof page.source !== 'string')
            continue;
          const tag = `<script src="${urlFrom(page.fileName, base)}"></script>`;
          page.source = page.source.replace(/<\/head>|$/i, (end) => tag + end);
        }
        this.emitFile({ type: 'asset', fileName: FILE, source: SCRIPT });
      },
    },
    // A framework such as SvelteKit writes its pages itself, and gives Vite only their scripts.
    intro({ isEntry, facadeModuleId, fileName }) {
      const base = baseIfNeeded(this.environment);
      return base !== undefined && isEntry && !facadeModuleId?.endsWith('.html')
        ? loaderIn(fileName, base)
        : '';
    },
  };
}
