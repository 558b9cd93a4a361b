import { type Diagnostic, type Runtime, type StartOptions, start } from 'grainmill';
import type { App } from 'grainmill/worker';
import type { Setting } from './protocol.js';

export interface Context extends Setting {
  /** grainmill's `start`. The runtime is stopped after the scenario, and `name` defaults to `t.name`. */
  start<A extends App>(options: StartOptions): Promise<Runtime<A>>;
  /** Unique to this scenario, so that it meets no other's stored state. */
  name: string;
  /** From every runtime that `t.start` made, except the `not-isolated` that each gives on a plain page. */
  diagnostics: Diagnostic[];
  /** For the heaviest scenarios: `full` on an isolated page, and a tenth of it on a plain one. */
  size(full: number): number;
  /** Runs after the scenario, pass or fail, the latest first. */
  defer(cleanUp: () => unknown): void;
}

export function createContext(setting: Setting, defer: Context['defer']): Context {
  const name = `scenario-${crypto.randomUUID()}`;
  const diagnostics: Diagnostic[] = [];
  return {
    ...setting,
    name,
    diagnostics,
    defer,
    size: (full) => (setting.isolated ? full : full / 10),
    async start<A extends App>(options: StartOptions) {
      const runtime = await start<A>({
        name,
        ...options,
        onDiagnostic(diagnostic) {
          if (setting.isolated || diagnostic.kind !== 'not-isolated') diagnostics.push(diagnostic);
          options.onDiagnostic?.(diagnostic);
        },
      });
      defer(() => runtime.stop({ graceMs: 0 }));
      return runtime;
    },
  };
}
