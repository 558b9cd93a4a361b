// Only type-checked. What it exports must have types that the app's own declarations can name.

import { type GrainRef, observer, oneWay, start, withOptions } from 'grainmill';
import { startInProcess } from 'grainmill/testing';
import { Grain, type GrainOptions, host, type GrainRef as WorkerGrainRef } from 'grainmill/worker';

export class Counter extends Grain {
  static options: GrainOptions<Counter> = { methods: { add: 'readOnly' } };

  add(n: number) {
    return n;
  }

  neighbour() {
    return this.ctx.grain(Counter, 'next') as WorkerGrainRef<Counter>;
  }
}

export const app = host({ grains: { Counter }, tasks: { shout: (text: string) => text.toUpperCase() } });
export const runtime = await start<typeof app>({ worker: () => new Worker('') });
export const counter = runtime.grain('Counter', 'a');
export const inProcess = await startInProcess(app, { seed: 1 });
export const patient = withOptions(counter, { timeoutMs: 1 });
export const sender = oneWay(counter);
export const listener = observer((n: number) => void n);

counter.add(1) satisfies Promise<number>;
counter.neighbour() satisfies Promise<GrainRef<Counter>>;
inProcess.grain('Counter', 'a') satisfies typeof counter;
runtime.run('shout', ['a']) satisfies Promise<string>;

// @ts-expect-error not a hosted type
runtime.grain('Cart', 'a');
// @ts-expect-error not a number
counter.add('1');
// @ts-expect-error not a string
runtime.run('shout', [1]);
// @ts-expect-error not a method
({ methods: { subtract: 'readOnly' } }) satisfies GrainOptions<Counter>;
