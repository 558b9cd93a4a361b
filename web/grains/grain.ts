import { GrainmillError } from '../base/error.js';
import type { DeactivationReason, GrainContext } from './types.js';

let nextContext: object | undefined;

/** A grain made with `new`, as in a unit test, works until it needs the runtime. */
const noContext = new Proxy(
  {},
  {
    get(_, name) {
      if (typeof name === 'symbol') return undefined;
      throw new GrainmillError(
        'INVALID_OPERATION',
        `ctx.${name} is missing because this grain was made with new. Use runtime.grain or ctx.grain.`,
      );
    },
  },
);

/** Extend it. Methods may be plain, async or async generators, and are called through references. */
export abstract class Grain {
  /** Usable in field initialisers. */
  protected readonly ctx: GrainContext<this>;

  constructor() {
    this.ctx = (nextContext ?? noContext) as GrainContext<this>;
    nextContext = undefined;
  }

  /** No request starts before it has finished. If it throws, the waiting calls fail. */
  protected onActivate(_reason: 'created' | 'moved'): void | Promise<void> {}

  /** It may write state and call other grains, for up to 5 seconds. */
  protected onDeactivate(_reason: DeactivationReason): void | Promise<void> {}
}

/** A grain as the runtime sees it. */
export interface Instance {
  [member: string]: unknown;
  state?: unknown;
  onActivate?(reason: 'created' | 'moved'): unknown;
  onDeactivate?(reason: DeactivationReason): unknown;
}

export function construct(type: new () => Grain, context: object): Instance {
  nextContext = context;
  try {
    return new type() as unknown as Instance;
  } finally {
    nextContext = undefined;
  }
}
