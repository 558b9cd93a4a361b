// The plugin's part for server grains: it runs the Worker beside Vite's own servers, and writes it in a build.

import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import type { Duplex } from 'node:stream';
import {
  type ConfigEnv,
  normalizePath,
  type Plugin,
  type PreviewServer,
  type ResolvedConfig,
  resolveConfig,
  type ServerOptions,
  type UserConfig,
  type ViteDevServer,
} from 'vite';
import { GrainmillError } from '../base/error.js';
import { buildServer, CONFIG_FILE } from './server-build.js';
import { isAllowedHost, isForServer, passRequest, passUpgrade } from './server-proxy.js';
import { findWorkerd, Workerd } from './workerd.js';

const DATA_FOLDER = '.grainmill';
/** Vite's templates keep a file of such a name out of git. */
const ENV_FILE = '.env.server.local';

/** Keeps one workerd running, and replaces it on request. Two must never have the same data at once. */
class Supervisor {
  /** Of the process that runs now, or is about to. It rejects if that could not be started. */
  port: Promise<number> = Promise.resolve(0);
  readonly #config: ResolvedConfig;
  readonly #program: string;
  readonly #prepare: () => Promise<string>;
  #workerd: Workerd | undefined;
  #isStopped = false;
  #isQueued = false;

  /** `prepare` gives the path of the Worker's configuration. */
  constructor(config: ResolvedConfig, prepare: () => Promise<string>) {
    this.#config = config;
    this.#program = findWorkerd(config.root);
    this.#prepare = prepare;
  }

  restart(): Promise<number> {
    if (this.#isQueued) return this.port;
    this.#isQueued = true;
    this.port = this.port.catch(() => {}).then(() => this.#replace());
    this.port.catch(() => {});
    return this.port;
  }

  async #end(): Promise<void> {
    const workerd = this.#workerd;
    this.#workerd = undefined;
    await workerd?.stop();
  }

  async #replace(): Promise<number> {
    const { root, logger } = this.#config;
    this.#isQueued = false;
    const config = await this.#prepare().finally(() => this.#end());
    if (this.#isStopped) return 0;
    const dataFolder = join(root, DATA_FOLDER);
    mkdirSync(dataFolder, { recursive: true });
    writeFileSync(join(dataFolder, '.gitignore'), '*\n');
    const onLine = (line: string) => logger.warn(`[grains] ${line}`);
    const workerd = new Workerd({
      program: this.#program,
      config,
      dataFolder,
      envFile: join(root, ENV_FILE),
      onLine,
    });
    this.#workerd = workerd;
    const port = await workerd.port;
    void workerd.ended.then(() => {
      if (this.#workerd !== workerd) return;
      onLine('workerd has ended, and is started again.');
      this.restart().catch(({ message }) => onLine(message));
    });
    return port;
  }

  /** Takes the requests under /grains. */
  serve(server: ViteDevServer | PreviewServer, allowedHosts: string[] | true | undefined): void {
    const { middlewares, httpServer } = server;
    middlewares.use((request, response, next) => {
      if (!isForServer(request)) return next();
      if (!isAllowedHost(request, allowedHosts)) return void response.writeHead(403).end();
      this.port.then((port) => passRequest(request, response, port), next);
    });
    httpServer?.on('upgrade', (request: IncomingMessage, socket: Duplex, head: Buffer) => {
      if (!isForServer(request)) return;
      socket.on('error', () => socket.destroy());
      if (!isAllowedHost(request, allowedHosts)) return void socket.destroy();
      this.port.then(
        (port) => passUpgrade(request, socket, head, port),
        () => socket.destroy(),
      );
    });
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.port.catch(() => {});
    await this.#end();
  }
}

/** Beside the pages' folder and not in it, or whatever hosts the pages would give away the server's code. */
const outputOf = ({ root, build }: { root: string; build: { outDir: string } }) =>
  `${resolve(root, build.outDir)}-server`;

/** A pattern for just this path. */
const literally = (path: string) => normalizePath(path).replace(/[()[\]{}*?!+@|]/g, '\\$&');

/**
 * The dev server hands out any file under its root, past `authenticate` and `authorize`. This is what to add to the
 * app's `server.fs.deny`. Any such list replaces Vite's own, which differs between versions, so Vite is asked for that.
 */
async function privateFiles(user: UserConfig, entryPath: string): Promise<string[]> {
  const { server, root } = await resolveConfig(
    { configFile: false, root: user.root, logLevel: 'silent' },
    'serve',
  );
  const entry = resolve(root, entryPath);
  return [
    ...(user.server?.fs?.deny ? [] : server.fs.deny),
    ...[DATA_FOLDER, '.wrangler'].map((folder) => `**/${folder}/**`),
    ...[ENV_FILE, CONFIG_FILE, '.dev.vars*'],
    `${literally(outputOf({ root, build: { outDir: user.build?.outDir ?? 'dist' } }))}/**`,
    ...[entry, ...(existsSync(entry) ? [realpathSync(entry)] : [])].map(literally),
  ];
}

interface ServerGrains {
  configureServer(server: ViteDevServer): Promise<void>;
  configurePreviewServer(server: PreviewServer): Promise<void>;
  serverConfig(user: UserConfig, env: ConfigEnv): Promise<ServerOptions>;
  /** For the builds of a browser's workers, which take none of the page's plugins. */
  guard: Plugin;
  hooks: Pick<Plugin, 'transform' | 'writeBundle'>;
}

export function serverGrains(entryPath: string, getConfig: () => ResolvedConfig): ServerGrains {
  const entry = () => normalizePath(resolve(getConfig().root, entryPath));

  async function configureServer(server: ViteDevServer): Promise<void> {
    const { config, watcher, ws } = server;
    // Vitest also makes a dev server, which nothing connects to.
    if (config.mode === 'test') return;
    let folder = '';
    /** Undefined after a build that failed, which any edit may mend. */
    let sources: Set<string> | undefined;
    const supervisor = new Supervisor(config, async () => {
      sources = undefined;
      const files = [
        ...(await buildServer({ config, entry: entry(), folder })),
        ...[CONFIG_FILE, ENV_FILE].map((file) => normalizePath(join(config.root, file))),
      ];
      sources = new Set(files);
      watcher.add(files.filter((file) => !file.includes('/node_modules/') && existsSync(file)));
      return join(folder, CONFIG_FILE);
    });
    folder = mkdtempSync(join(tmpdir(), 'grainmill-server-'));
    let hasFailed = false;
    const restart = () =>
      supervisor.restart().then(
        () => {
          // Only a reload takes Vite's overlay away.
          if (hasFailed) ws.send({ type: 'full-reload' });
          hasFailed = false;
        },
        ({ message }: Error) => {
          hasFailed = true;
          config.logger.error(`[grains] ${message}`);
          ws.send({ type: 'error', err: { message, stack: '', plugin: 'grainmill' } });
        },
      );
    const onEdit = (file: string) => (!sources || sources.has(normalizePath(file))) && restart();
    watcher.on('add', onEdit).on('change', onEdit).on('unlink', onEdit);
    supervisor.serve(server, config.server.allowedHosts);
    // Every version of Vite waits for this when it closes or restarts. Its hooks do not say which server is closing.
    const close = watcher.close.bind(watcher);
    watcher.close = async () => {
      await Promise.all([close(), supervisor.stop()]);
      rmSync(folder, { recursive: true, force: true });
    };
    // Not before Vite listens: when it restarts, it makes the new server while the old one still has the data.
    if (server.httpServer) server.httpServer.once('listening', restart);
    else void restart();
  }

  async function configurePreviewServer(server: PreviewServer): Promise<void> {
    const built = join(outputOf(server.config), CONFIG_FILE);
    if (!existsSync(built))
      throw new GrainmillError('START_FAILED', `${built} does not exist. Run vite build first.`);
    const supervisor = new Supervisor(server.config, async () => built);
    await supervisor.restart();
    supervisor.serve(server, server.config.preview.allowedHosts);
    const { close } = server;
    server.close = () => supervisor.stop().then(close);
  }

  const guard: Plugin = {
    name: 'grainmill:keep-server-code',
    transform(_code, id, options) {
      if (options?.ssr || getConfig().mode === 'test' || id.replace(/\?.*/, '') !== entry()) return;
      this.error(
        `${entryPath} is the server's code, which must not reach a browser. Import only its type: import type server from '…'.`,
      );
    },
  };

  return {
    configureServer,
    configurePreviewServer,
    serverConfig: async (user, { command, mode }) => ({
      watch: { ignored: [`**/${DATA_FOLDER}/**`] },
      // Tests import the server's module.
      ...(command === 'serve' && mode !== 'test' && { fs: { deny: await privateFiles(user, entryPath) } }),
    }),
    guard,
    hooks: {
      transform: guard.transform,
      async writeBundle() {
        // From Vite 6, one build can have several environments.
        if ((this.environment?.config ?? getConfig()).build.ssr) return;
        const config = getConfig();
        const folder = outputOf(config);
        await buildServer({
          config,
          entry: entry(),
          folder,
          assets: resolve(config.root, config.build.outDir),
        });
        config.logger.info(`grainmill: wrote the Worker and its ${CONFIG_FILE} to ${relative('.', folder)}`);
      },
    },
  };
}
