// The silo of a page that is not isolated. Only such a page has its worker load this.

import { PlainDispatcher } from '../../activation/plain-dispatcher.js';
import { PlainTransport } from '../../activation/plain-transport.js';
import type { SiloOptions, Surroundings } from '../../activation/silo.js';
import type { Boot } from '../control.js';
import type { WorkerPlatform } from '../platform.js';
import type { WorkerClock } from './clock.js';
import { PagePeer } from './page-peer.js';

/** What differs between this silo and one over the region. */
export interface SiloKind extends Pick<SiloOptions, 'transport' | 'createDispatcher'> {
  readonly surroundings: Pick<Surroundings, 'isFenced' | 'noteNotice'>;
  /** Only where the page is not isolated, and once the silo has been made. */
  peer?: PagePeer;
  /** Bars the silo from changing anything further. */
  fence(): void;
}

export function plainKind(
  platform: WorkerPlatform,
  { workerId, settings }: Boot,
  clock: WorkerClock,
): SiloKind {
  const transport = new PlainTransport(platform.pacing, workerId, settings.memoryBytes);
  let isFenced = false;
  const kind: SiloKind = {
    transport,
    createDispatcher(silo) {
      kind.peer = new PagePeer(silo, transport, platform, clock);
      return new PlainDispatcher(silo, transport, kind.peer);
    },
    surroundings: { isFenced: () => isFenced, noteNotice: () => kind.peer?.flushSoon() },
    fence() {
      kind.peer?.flush();
      isFenced = true;
    },
  };
  return kind;
}
