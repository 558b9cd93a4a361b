import { GrainmillError } from '../base/error.js';

export function startFailed(why: string, cause?: unknown): GrainmillError {
  return new GrainmillError(
    'START_FAILED',
    `grainmill could not start: ${why}`,
    cause === undefined ? {} : { cause },
  );
}

/** For what went wrong while the Wasm or its memory was set up, on the page or in a worker. */
export function coreFailed(cause: unknown): GrainmillError {
  if (cause instanceof GrainmillError) return cause;
  const { name, message } = cause as Error;
  // WebKit's refusal under a policy quotes the source, which mentions the memory.
  const advice =
    name === 'RangeError' || (/memory/i.test(message) && !/unsafe-eval/.test(message))
      ? 'the browser refused the memory. Ask for fewer memoryBytes'
      : "the browser refused WebAssembly. Under a Content-Security-Policy, add 'wasm-unsafe-eval' to script-src";
  return startFailed(`${advice}. (${name}: ${message})`, cause);
}
