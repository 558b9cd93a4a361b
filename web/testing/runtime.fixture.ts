import { onTestFinished, vi } from 'vitest';
import { startInProcess } from '../testing.js';

export const seeds = (count) => Array.from({ length: count }, (_, seed) => seed);

/** Starts a runtime that ends with the test, and keeps its diagnostics. */
export async function started(app, options = {}) {
  const diagnostics = [];
  const runtime = await startInProcess(app, { onDiagnostic: (each) => diagnostics.push(each), ...options });
  onTestFinished(runtime.crash);
  return { ...runtime, diagnostics };
}

export function fakeTimers(options) {
  vi.useFakeTimers(options);
  onTestFinished(() => void vi.useRealTimers());
}

/** The call's result, or the code of its error. */
export const outcome = (call) => call.catch((error) => error.code);
