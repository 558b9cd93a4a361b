// An object has one alarm, which stands for its grain's reminders and for wakes that may have been lost. It is set in
// the same step as the write that needs it, so no crash can come between the two.

import type { Silo } from '../../activation/silo.js';
import { within } from '../../platform/countdown.js';
import type { StorageCommit } from '../../storage/provider.js';
import { OWN } from '../../storage/record-keys.js';
import { DUE, PARKED, timeIn } from '../../storage/reminder-record.js';
import type { ObjectHost } from './engine.js';
import type { Sleepers } from './sleepers.js';
import type { ObjectStorage } from './storage.js';

const WAKE_RETRY_MS = 5000;
/** For a reminder whose method this code lacks. A later deployment may have it again. */
const UNABLE_RETRY_MS = 3_600_000;
/** The engine runs one alarm at a time, so a long tick must not keep the next waiting. */
const LONGEST_WAIT_MS = 1000;
/** Longer than a reminder's retries last, so that neither these nor what they cause can begin another round. */
const PARKED_MS = 300_000;
/** The key of the time at which a reminder last ran out of retries. */
const PARKED_AT = 'parked at';

interface Alarmed {
  readonly silo: Silo;
  readonly storage: ObjectStorage;
  readonly sleepers: Sleepers;
}

export class Alarm {
  readonly #host: ObjectHost;
  readonly #home: Alarmed;
  /** Commits that have changed when a reminder is due. */
  #changes = 0;

  constructor(host: ObjectHost, home: Alarmed) {
    this.#host = host;
    this.#home = home;
  }

  noteCommit({ changes }: StorageCommit): void {
    const { disk, platform } = this.#host;
    if (changes.some(({ key, record }) => record && key[0] === OWN && key[1].startsWith(PARKED)))
      disk.kv.put(PARKED_AT, platform.wallClock());
    if (!changes.some(({ key }) => key[0] === OWN && key[1].startsWith(DUE))) return;
    this.#changes++;
    this.set();
  }

  /** Reminders that have run out of retries get more at a later activation, as they do in a browser at the next start. */
  resumeParked(): void {
    const { disk, platform } = this.#host;
    const { silo } = this.#home;
    const parkedAt = disk.kv.get(PARKED_AT) as number | undefined;
    if (parkedAt === undefined || platform.wallClock() - parkedAt < PARKED_MS) return;
    Promise.resolve(silo.openStore())
      .then(({ reminders }) => reminders.resume())
      .catch((error) => silo.reportError('Reminders could not be resumed', [], error));
  }

  get #firstDue(): number {
    const [[type, entry = ''] = []] = this.#home.storage.keysFrom([OWN, DUE], 1);
    return type === OWN && entry.startsWith(DUE) ? timeIn(entry) : Infinity;
  }

  set(dueAt = this.#firstDue): void {
    const { disk, platform } = this.#host;
    const now = platform.wallClock();
    const at = Math.min(dueAt, this.#home.sleepers.isOwed ? now + WAKE_RETRY_MS : Infinity);
    // The engine takes no time that is centuries away. An alarm that is early only sets itself again.
    if (at < Infinity) disk.setAlarm(Math.min(Math.max(at, now), now + 2 ** 35));
    else disk.deleteAlarm();
  }

  /** If this rejects, the engine rings again. */
  async ring(): Promise<void> {
    const { silo, sleepers } = this.#home;
    const { timers, wallClock } = this.#host.platform;
    const waking = sleepers.wakeAll();
    const { reminders } = await silo.openStore();
    const [began, changes] = [wallClock(), this.#changes];
    const [claims, nextAt] = await reminders.claimDue();
    const runs = claims.map((claim) =>
      reminders.run(claim).catch((error) => silo.reportError('A reminder could not be run', [], error)),
    );
    if (claims.length > 0) await within<unknown>(timers, LONGEST_WAIT_MS, Promise.all(runs), () => {});
    else await within(timers, LONGEST_WAIT_MS, waking, () => {});
    const isPassedOver = changes === this.#changes && this.#firstDue <= began;
    this.set(isPassedOver ? Math.min(nextAt, began + UNABLE_RETRY_MS) : this.#firstDue);
  }
}
