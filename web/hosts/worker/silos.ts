// A worker's silo is one of two kinds. On an isolated page it is one of several over the region. On any other it
// is the only one, has plain mailboxes, and runs no Wasm.

import type { Hosted } from '../../activation/hosted.js';
import { Silo, type Surroundings } from '../../activation/silo.js';
import { keep } from '../../calls/transport.js';
import { type CodecOptions, encode } from '../../codec/index.js';
import type { Diagnostic } from '../../protocol/diagnostic.js';
import { PAGE_ID } from '../../protocol/header.js';
import { RegionDispatcher } from '../../region/dispatcher.js';
import { WorkerTransport } from '../../region/near-calls.js';
import { OwnerView } from '../../region/owner-view.js';
import { TraceRecorder } from '../../trace/recorder.js';
import { type Boot, post } from '../control.js';
import type { WorkerPlatform } from '../platform.js';
import type { WorkerClock } from './clock.js';
import type { Modules } from './modules.js';
import type { SiloKind } from './plain-silo.js';
import { WaitReporter } from './waits.js';

function regionKind(
  platform: WorkerPlatform,
  core: OwnerView,
  modules: Modules,
  clock: WorkerClock,
): SiloKind {
  const recorder = new TraceRecorder(core, clock);
  return {
    transport: new WorkerTransport(platform, core),
    createDispatcher(silo) {
      const waits = new WaitReporter(platform, silo.caller);
      return new RegionDispatcher(silo, core, {
        clock,
        migrationClass: modules.state?.RegionMigration,
        noteArrived: (grain, from) => recorder.migration(grain, platform.pacing.now(), from),
        endTurn: (activation, at, ms) => recorder.turn(activation, activation.requests.during.name, at, ms),
        pause: () => waits.watch(),
      });
    },
    surroundings: { isFenced: () => core.isFenced() },
    fence: () => core.fenceSelf(),
  };
}

/** The diagnostic's `error` is left out if it cannot be encoded as bytes alone. */
function encodeDiagnostic(diagnostic: Diagnostic, codec: CodecOptions): Uint8Array {
  try {
    const encoded = encode(diagnostic, 'diagnostic', codec);
    if (!encoded.foreign) return keep(encoded).bytes;
  } catch {}
  const { kind, message, grains } = diagnostic;
  return keep(encode({ kind, message: message.slice(0, 10_000), grains }, '', {})).bytes;
}

export function createSilo(
  platform: WorkerPlatform,
  boot: Boot,
  hosted: Hosted,
  modules: Modules,
  clock: WorkerClock,
) {
  const { page, engine } = platform;
  const { workerId, settings, region } = boot;
  const core = region && new OwnerView(region.module, region.memory, workerId, engine);
  const kind = core
    ? regionKind(platform, core, modules, clock)
    : (modules.plain as Modules['plain'] & {}).plainKind(platform, boot, clock);
  const surroundings: Surroundings = {
    ...kind.surroundings,
    report: (diagnostic, subject) =>
      post(page, 'diagnostic', [encodeDiagnostic(diagnostic, silo.codec), subject]),
    sendPulse: (pulse) => post(page, 'pulse', pulse),
    noteDue: (at) => post(page, 'due', at),
    noteKeysChanged: () => post(page, 'keys', null),
    noteErasures(erasures, hasLostLocks) {
      post(page, 'erasures', erasures);
      if (hasLostLocks) post(page, 'locksLost', null);
    },
    trace(event) {
      if (core ? core.isTracing() : kind.peer?.isTracing)
        post(page, 'event', { ...event, at: event.at + clock.offsetMs });
    },
    announce: (change, commit) => modules.state?.announce(platform, silo, change, commit) ?? commit(),
    hasDatabase: () => platform.hasDatabase(settings.name).catch(() => false),
  };
  const silo: Silo = new Silo({
    ...kind,
    platform,
    workerId,
    settings,
    hosted,
    modules,
    surroundings,
  });
  silo.outOfBand.connect(PAGE_ID, page);
  return { silo, peer: kind.peer, fence: kind.fence };
}
