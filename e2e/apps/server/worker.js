import { connect } from 'grainmill/client';
import { Grain, host } from 'grainmill/worker';
import { app } from '../../../web/tests/scenarios/any-host.fixture.js';

const server = connect({ url: '/grains', token: () => 'a-worker' });

class Courier extends Grain {
  add(key) {
    return server.grain('Counter', key).add();
  }
}

export default host({ ...app, grains: { ...app.grains, Courier } });
