import { Grain, serve } from 'grainmill/server';
import { ObjectStorage } from '../../../web/hosts/workerd/storage.js';
import { contract } from '../../../web/storage/contract.fixture.js';
import { app, Counter, everyMethodOf } from '../../../web/tests/scenarios/any-host.fixture.js';
import { expect } from '../../harness/page/expect.js';

/** It leaves soon, so that its object hibernates after the engine's own ten seconds. */
class Tally extends Counter {
  static options = { idleTimeoutMs: 200 };
}

class Probe extends Grain {
  static options = { autoSave: true, reentrant: true };
  state = {};

  async who(ms) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    return this.ctx.requestContext;
  }
  store(length) {
    this.state.text = 'x'.repeat(length);
  }
  async reread() {
    this.state.text = '';
    await this.ctx.readState();
    return this.state.text.length;
  }
  text(length) {
    return 'x'.repeat(length);
  }
  greeting() {
    return `${this.ctx.config.greeting}, from the server alone`;
  }
}

const server = serve({
  ...app,
  grains: { ...app.grains, Tally, Probe },
  expose: { ...everyMethodOf({ ...app.grains, Probe }), Tally: everyMethodOf({ Counter }).Counter },
  authenticate({ token }) {
    if (!token || token.startsWith('wrong')) throw new Error(`${token} is no user's token`);
    return { user: token };
  },
  authorize: ({ key }) => !key.startsWith('private'),
  origins: ['https://friend.example'],
  config: (env) => ({ greeting: env.GREETING ?? 'Hello' }),
});

/** How often each object has been constructed, which shows when it has hibernated. */
const constructed = {};

export class GrainObject extends server.GrainObject {
  constructor(state, env) {
    super(state, env);
    constructed[state.id.name] = (constructed[state.id.name] ?? 0) + 1;
    this.storage = state.storage;
  }

  async fetch(request) {
    const title = new URL(request.url).searchParams.get('contract');
    if (!title) return super.fetch(request);
    const run = contract[title](expect, new ObjectStorage(this.storage), new ObjectStorage(this.storage));
    return new Response(await run.then(() => '', String));
  }
}

/** Each case runs in an object of its own. */
async function runContract({ GRAINS }) {
  const failures = {};
  for (const title of Object.keys(contract)) {
    const object = GRAINS.get(GRAINS.newUniqueId());
    const failure = await (await object.fetch(`http://object/?contract=${encodeURIComponent(title)}`)).text();
    if (failure) failures[title] = failure;
  }
  return { cases: Object.keys(contract).length, failures };
}

export default {
  async fetch(request, env) {
    const [, , route, key] = new URL(request.url).pathname.split('/');
    if (route === 'constructed') return Response.json(constructed);
    if (route === 'contract') return Response.json(await runContract(env));
    if (route === 'add') return Response.json(await server.grain(env, 'Counter', key).add());
    return server.fetch(request, env);
  },
};
