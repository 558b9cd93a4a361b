// A rival's worker. Its first message says which rival it is, and what it does.

import { type Call, type PeerName, type Port, peers } from '../peers.js';
import { echoNumbers, times } from '../timing.js';
import { churn, FORK_STEPS } from '../work.js';

export interface Role {
  peer: PeerName;
  handler: keyof typeof handlers;
  /** Serves this in place of the page. */
  port?: MessagePort;
  /** Leads to the worker that `callNext` calls. */
  next?: MessagePort;
}

/** A worker in a ring, which passes a token on without replying. */
export interface Link {
  previous: MessagePort;
  next: MessagePort;
  actors: number;
}

export type Token = [actor: number, hopsLeft: number, total: number];

const page = self as unknown as Port;
let next: Call;

const handlers = {
  echo: (value: unknown) => value,
  fork: (seed: number) => churn(seed, FORK_STEPS),
  // Through a list, as the pools call it. V8 would inline a plain call, and for a while run that copy at half speed.
  churnRange([first, count, steps]: [number, number, number]) {
    const lists = times(count, (index): [number, number] => [first + index, steps]);
    return lists.map((args) => churn(...args));
  },
  callNext: (boxMs: number) => echoNumbers(1, boxMs, next),
};

function joinRing({ previous, next, actors }: Link): void {
  const pass = ({ data: [actor, hopsLeft, total] }: MessageEvent<Token>) => {
    if (hopsLeft === 0) page.postMessage(total);
    else next.postMessage([(actor + 1) % actors, hopsLeft - 1, total + actor] satisfies Token);
  };
  previous.onmessage = pass;
  page.onmessage = pass;
}

page.onmessage = ({ data }: MessageEvent<Role | Link>) => {
  page.onmessage = null;
  if ('actors' in data) return joinRing(data);
  if (data.next) next = peers[data.peer].connect(data.next);
  // Of the rivals only Comlink awaits a handler.
  peers[data.next ? 'Comlink' : data.peer].serve(data.port ?? page, handlers[data.handler]);
};
