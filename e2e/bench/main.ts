// `npm run bench`. Tables go to standard output, and progress to standard error.

import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { cpus, loadavg, release, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { MISSED, remarkOn, sectionsOf, toMarkdown } from '../../demo/bench/report.js';
import type { Job, Result } from '../../demo/bench/types.js';
import { describeMissing, findBrowser } from '../harness/find-browsers.js';
import { type BenchEngine, openBrowser, versionOf } from './browsers.js';
import { buildCoreIfStale, buildPage, measureSize, projectPath, SIZE_CASE } from './build.js';
import { profilingChromium } from './profile.js';
import { measureServerScale, SERVER_SCALE_CASE } from './server.js';
import { type Launch, openSession } from './session.js';

const USAGE = `npm run bench -- [options]

  --browser NAME     chromium or firefox. Default: both
  --isolation on|off Default: both. Only the call cases run without it
  --case REGEXP      the cases whose id matches
  --contender REGEXP the rivals whose name matches; a case's first contender always runs
  --rounds N         exactly this many rounds
  --time FACTOR      multiplies time boxes and budgets. Default: 1 in Chromium, 0.5 in Firefox
  --tiny             tiny sizes, to see that the cases run
  --profile          CPU profiles of one case in Chromium, unminified and without rivals`;

function refuse(problem: string): never {
  console.error(`${problem}\n\n${USAGE}`);
  process.exit(2);
}

function readOptions() {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
  const positive = (name: string, value?: string) => {
    if (value !== undefined && !(Number(value) > 0)) throw new Error(`--${name} must be a positive number.`);
    return value === undefined ? undefined : Number(value);
  };
  try {
    const { values } = parseArgs({
      options: {
        browser: text,
        isolation: text,
        case: text,
        contender: text,
        rounds: text,
        time: text,
        tiny: flag,
        profile: flag,
        help: flag,
      },
    });
    const known: BenchEngine[] = values.profile ? ['chromium'] : ['chromium', 'firefox'];
    const engines = known.filter((engine) => engine === (values.browser ?? engine));
    if (engines.length === 0) throw new Error(`--browser must be ${known.join(' or ')}.`);
    const modes = ['on', 'off'].filter(
      (mode) => mode === (values.isolation ?? (values.profile ? 'on' : mode)),
    );
    if (modes.length === 0) throw new Error('--isolation must be on or off.');
    const contenders = values.contender ?? (values.profile ? '^$' : '');
    const job: Omit<Job, 'id'> = {
      contenders: new RegExp(contenders).source,
      rounds: positive('rounds', values.rounds),
      time: positive('time', values.time) ?? (values.profile ? 3 : undefined),
      tiny: values.tiny,
    };
    return {
      engines,
      modes,
      job,
      filter: values.case ?? '',
      pattern: new RegExp(values.case ?? ''),
      ...values,
    };
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const options = readOptions();

/** The cases that need no browser. They run once, with Chromium's. */
const inNode = new Map([
  [SERVER_SCALE_CASE, measureServerScale],
  [SIZE_CASE, measureSize],
]);

function choose(ids: string[]): string[] {
  const chosen = ids.includes(options.filter)
    ? [options.filter]
    : ids.filter((id) => options.pattern.test(id));
  if (chosen.length === 0) refuse(`No case matches. The cases are: ${ids.join(', ')}.`);
  if (options.profile && chosen.length > 1) refuse(`--profile takes one case, of: ${chosen.join(', ')}.`);
  return chosen;
}

function launcher(engine: BenchEngine, path: string, site: string): Launch {
  if (!options.profile) return async (url) => openBrowser(engine, path, url);
  const folder = projectPath('build/profiles');
  rmSync(folder, { recursive: true, force: true });
  return profilingChromium(path, site, folder);
}

async function runIn(engine: BenchEngine, isolated: boolean, site: string): Promise<void> {
  const path = findBrowser(engine)?.path;
  if (!path) {
    console.error(describeMissing(engine));
    process.exitCode = 1;
    return;
  }
  const isChromium = engine === 'chromium';
  const venue = { isChromium, isolated };
  const launch = launcher(engine, path, site);
  let session = await openSession(site, launch, isolated);
  const results: Result[] = [];
  for (const id of choose([...session.ids, ...inNode.keys()])) {
    if (inNode.has(id) ? !isChromium || !isolated : !isolated && !session.callIds.includes(id)) continue;
    const began = performance.now();
    const job = { ...options.job, id, time: options.job.time ?? (isChromium ? 1 : 0.5) };
    let result: Result;
    try {
      result = await (inNode.get(id) ?? session.run)(job);
    } catch (error) {
      result = { id, title: id, metrics: {}, subject: '', samples: {}, error: String(error) };
      await session.close();
      session = await openSession(site, launch, isolated);
    }
    results.push(result);
    if (result.error) process.exitCode = 1;
    const rounds = `rounds: ${result.samples[result.subject]?.length}`;
    console.error(
      `${engine} ${id}, ${((performance.now() - began) / 1000).toFixed(1)} s, ${remarkOn(result) ?? rounds}`,
    );
  }
  await session.close();

  if (results.length === 0) return;
  const missed = results.filter((result) =>
    sectionsOf(result, venue).some(({ rows }) => rows.some(({ verdict }) => verdict === MISSED)),
  );
  console.log(
    `\n### ${versionOf(path)}${isolated ? '' : ', not isolated'}\n\n${describeMachine(session.threads)}\n`,
  );
  if (options.tiny) console.log('Tiny sizes: these figures mean nothing.\n');
  console.log(toMarkdown(results, venue));
  if (missed.length > 0) console.log(`\nMissed: ${missed.map(({ id }) => id).join(', ')}.`);
}

const loadAtStart = loadavg()[0]?.toFixed(1);

const describeMachine = (threads: number) =>
  `${cpus()[0]?.model.trim()}, ${threads} hardware threads, ${Math.round(totalmem() / 2 ** 30)} GiB, ` +
  `${type()} ${release()}, load average ${loadAtStart} at the start.`;

if (options.help) {
  console.log(USAGE);
} else {
  // So that the exit handlers close the browser.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
  buildCoreIfStale();
  mkdirSync(projectPath('build'), { recursive: true });
  const site = mkdtempSync(join(projectPath('build'), 'bench-'));
  process.on('exit', () => rmSync(site, { recursive: true, force: true }));
  await buildPage(site, options.profile);
  for (const engine of options.engines)
    for (const mode of options.modes) await runIn(engine, mode === 'on', site);
}
