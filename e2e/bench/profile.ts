// V8's CPU profiles, taken from a trace: that covers the page and every worker, whenever it starts.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { SourceMap } from 'node:module';
import { basename, join } from 'node:path';
import { chromium } from '@playwright/test';
import { chromiumFlags } from './browsers.js';
import type { Launch } from './session.js';

const TOP = 25;
/** A thread that was busy for less is a bystander. */
const LEAST_BUSY_MS = 20;

type ProfileNode = Profiler.ProfileNode & { parent?: number };

interface TraceEvent {
  name: string;
  id?: string;
  pid: number;
  tid: number;
  args: {
    name?: string;
    data?: {
      startTime?: number;
      timeDeltas?: number[];
      cpuProfile?: { nodes?: ProfileNode[]; samples?: number[] };
    };
  };
}

interface ThreadProfile {
  thread: string;
  startTime: number;
  nodes: ProfileNode[];
  samples: number[];
  timeDeltas: number[];
}

function profilesIn(events: TraceEvent[]): ThreadProfile[] {
  const threadNames = new Map(
    events
      .filter(({ name }) => name === 'thread_name')
      .map(({ pid, tid, args }) => [`${pid}/${tid}`, args.name]),
  );
  return events
    .filter(({ name }) => name === 'Profile')
    .map(({ id, pid, tid, args }) => {
      const chunks = events.filter(
        (each) => each.name === 'ProfileChunk' && each.id === id && each.pid === pid,
      );
      return {
        thread: threadNames.get(`${pid}/${tid}`) === 'CrRendererMain' ? 'page' : `worker-${tid}`,
        startTime: args.data?.startTime ?? 0,
        nodes: chunks.flatMap((chunk) => chunk.args.data?.cpuProfile?.nodes ?? []),
        samples: chunks.flatMap((chunk) => chunk.args.data?.cpuProfile?.samples ?? []),
        timeDeltas: chunks.flatMap((chunk) => chunk.args.data?.timeDeltas ?? []),
      };
    });
}

function toCpuProfile({ startTime, nodes, samples, timeDeltas }: ThreadProfile): Profiler.Profile {
  const blank = { url: '', lineNumber: -1, columnNumber: -1 };
  return {
    startTime,
    endTime: timeDeltas.reduce((time, delta) => time + delta, startTime),
    samples,
    timeDeltas,
    nodes: nodes.map(({ id, callFrame }) => ({
      id,
      callFrame: { ...blank, ...callFrame, scriptId: String(callFrame.scriptId) },
      children: nodes.filter(({ parent }) => parent === id).map((child) => child.id),
    })),
  };
}

/** Names a function by its place in the sources. */
function namer(site: string) {
  const maps = new Map<string, SourceMap>();
  return ({ functionName, url = '', lineNumber, columnNumber }: ProfileNode['callFrame']) => {
    const name = functionName || '(anonymous)';
    const mapFile = join(site, 'assets', `${basename(url)}.map`);
    if (!existsSync(mapFile)) return name;
    if (!maps.has(mapFile)) maps.set(mapFile, new SourceMap(JSON.parse(readFileSync(mapFile, 'utf8'))));
    const origin = maps.get(mapFile)?.findEntry(lineNumber, columnNumber);
    if (!origin || !('originalSource' in origin)) return name;
    return `${name}  ${origin.originalSource.replace(/^(\.\.\/)+/, '')}:${origin.originalLine + 1}`;
  };
}

function selfTimes({ nodes, samples, timeDeltas }: ThreadProfile, nameOf: ReturnType<typeof namer>) {
  const names = new Map(nodes.map(({ id, callFrame }) => [id, nameOf(callFrame)]));
  const totals = new Map<string, number>();
  for (const [index, id] of samples.entries()) {
    const name = names.get(id) ?? '(unknown)';
    totals.set(name, (totals.get(name) ?? 0) + (timeDeltas[index + 1] ?? 0) / 1000);
  }
  return [...totals].sort(([, a], [, b]) => b - a);
}

function writeProfiles(trace: Buffer, site: string, folder: string): void {
  mkdirSync(folder, { recursive: true });
  const nameOf = namer(site);
  for (const profile of profilesIn(JSON.parse(trace.toString()).traceEvents)) {
    const all = selfTimes(profile, nameOf);
    const msOf = (entries: typeof all) => entries.reduce((total, [, ms]) => total + ms, 0);
    if (msOf(all.filter(([name]) => name !== '(idle)' && name !== '(program)')) < LEAST_BUSY_MS) continue;
    const file = join(folder, `${profile.thread}.cpuprofile`);
    writeFileSync(file, JSON.stringify(toCpuProfile(profile)));
    console.log(`${profile.thread}: self time in ${msOf(all).toFixed(0)} ms, from ${file}`);
    for (const [name, ms] of all.slice(0, TOP)) {
      console.log(
        `${((100 * ms) / msOf(all)).toFixed(1).padStart(6)}% ${ms.toFixed(0).padStart(6)} ms  ${name}`,
      );
    }
    console.log();
  }
}

export const profilingChromium =
  (executablePath: string, site: string, folder: string): Launch =>
  async (url) => {
    const browser = await chromium.launch({ executablePath, args: chromiumFlags });
    const page = await browser.newPage();
    await page.goto(url);
    return {
      close: () => browser.close(),
      async measuring(isOn) {
        if (isOn)
          await browser.startTracing(page, { categories: ['-*', 'disabled-by-default-v8.cpu_profiler'] });
        else writeProfiles(await browser.stopTracing(), site, folder);
      },
    };
  };
