import { Grain, type GrainOptions, type Observer, oneWay } from 'grainmill/worker';
import { echoNumbers, times } from '../timing.js';
import { churn, FORK_STEPS, sum } from '../work.js';

export class Plain extends Grain {
  echo(value: unknown) {
    return value;
  }

  where() {
    return this.ctx.workerId;
  }

  churn(seed: number, steps: number) {
    return churn(seed, steps);
  }

  fork(seed: number) {
    return churn(seed, FORK_STEPS);
  }

  callOther(key: string, boxMs: number): Promise<number> {
    const other = this.ctx.grain(Plain, key);
    return echoNumbers(1, boxMs, (n) => other.echo(n));
  }
}

export class Movable extends Plain {
  static options: GrainOptions<Movable> = { movable: true };
}

export class Counter extends Grain {
  count = 0;

  add(n: number) {
    this.count += n;
    return this.count;
  }
}

export class Saved extends Grain {
  static options: GrainOptions<Saved> = { persistent: true };
  state = { count: 0 };

  async save(count: number) {
    this.state.count = count;
    await this.ctx.writeState();
    return count;
  }
}

export class Skynet extends Grain {
  total(first: number, size: number): number | Promise<number> {
    if (size === 1) return first;
    const part = size / 10;
    const children = times(10, (index) =>
      this.ctx.grain(Skynet, this.ctx.key + index).total(first + index * part, part),
    );
    return Promise.all(children).then(sum);
  }
}

/** A grain that holds an observer stays where it is, so the token's last hop is to a `Link`. */
export class MovableLink extends Grain {
  static options: GrainOptions<MovableLink> = { movable: true };
  state = { place: 0, nextKey: '' };
  #next: { pass(hopsLeft: number, total: number): void } | undefined;

  join(place: number, nextKey: string): void {
    this.state = { place, nextKey };
  }

  pass(hopsLeft: number, total: number): void {
    this.#next ??= oneWay(this.ctx.grain(MovableLink, this.state.nextKey));
    if (hopsLeft === 0) oneWay(this.ctx.grain(Link, 'finish')).pass(0, total);
    else this.#next.pass(hopsLeft - 1, total + this.state.place);
  }
}

export class Link extends Grain {
  #place = 0;
  #next: { pass(hopsLeft: number, total: number): void } | undefined;
  #finish: Observer<[number]> | undefined;

  where() {
    return this.ctx.workerId;
  }

  join(place: number, nextKey: string, finish: Observer<[number]>): void {
    this.#place = place;
    this.#next = oneWay(this.ctx.grain(Link, nextKey));
    this.#finish = finish;
  }

  pass(hopsLeft: number, total: number): void {
    if (hopsLeft === 0) this.#finish?.(total);
    else this.#next?.pass(hopsLeft - 1, total + this.#place);
  }
}
