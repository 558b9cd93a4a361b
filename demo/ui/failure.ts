import { byId } from './dom.js';

/** By whatever failed, so that its next success can take the message back. */
const failures = new Map<unknown, string>();

function draw(): void {
  byId('failure-text').textContent = [...new Set(failures.values())].join('\n');
  byId('failure').hidden = failures.size === 0;
}

export function showFailure(source: unknown, error: unknown): void {
  if (failures.get(source) === String(error)) return;
  failures.set(source, String(error));
  console.error(error);
  draw();
}

export function clearFailure(source: unknown): void {
  if (failures.delete(source)) draw();
}

export function clearFailures(): void {
  failures.clear();
  draw();
}

/** Starts at the first call. A start that fails is shown, gives undefined, and is tried again at the next. */
export function startOnDemand<T>(start: () => Promise<T>): () => Promise<T | undefined> {
  let starting: Promise<T | undefined> | undefined;
  return () => {
    starting ??= start().then(
      (started) => {
        clearFailure(start);
        return started;
      },
      (error) => {
        starting = undefined;
        showFailure(start, error);
        return undefined;
      },
    );
    return starting;
  };
}
