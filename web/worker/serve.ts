import { expose } from 'comlink';
import type { WorkerPlatform } from '../platform/platform.js';
import { type Control, listen, post } from '../protocol/control.js';
import type { StorageContext, StorageProvider } from '../storage/provider.js';
import type { Hosted } from './hosted.js';
import { WorkerEndpoint } from './worker-endpoint.js';

/** Runs a worker: tells the page what it hosts, and does what the page says. */
export function serve(
  platform: WorkerPlatform,
  hosted: Hosted,
  openStorage: (context: StorageContext) => StorageProvider,
  onBoot?: (worker: WorkerEndpoint) => void,
): void {
  const { page } = platform;
  let worker: WorkerEndpoint;
  const control: Control = {
    boot(boot) {
      worker = new WorkerEndpoint(platform, boot, hosted, openStorage);
      platform.onUncaught((what, error) => worker.reportUncaught(what, error));
      // The page learns of this worker's end from a lock, since browsers fire no event for it.
      platform.holdLock(boot.lock, () => post(page, 'locked', null));
      platform.onClose(() => worker.close());
      listen(page, {
        calls: (calls) => worker.acceptCalls(...calls),
        ping: () => post(page, 'pong', null),
      });
      onBoot?.(worker);
      // After the answer: the page watches only a worker that has booted.
      worker.loop.wakeLater();
    },
    connect(workerId, port) {
      worker.messenger.outOfBand.connect(workerId, port);
      port.start?.();
    },
    forget: (lostWorkerId) => worker.forget(lostWorkerId),
    setCycles(cycles) {
      worker.caller.cycles = cycles;
    },
    stop: (stage) => worker.stop(stage),
    unfinished: () => worker.unfinished(),
    inspect: () => worker.relay?.inspect(),
    setTracing: (tracing) => worker.relay?.setTracing(tracing),
  };
  expose(control, page as Parameters<typeof expose>[1]);
  post(page, 'hosted', hosted.manifest);
}
