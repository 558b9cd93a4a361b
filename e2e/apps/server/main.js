import { start } from 'grainmill';
import { connect, live } from 'grainmill/client';
import { suite } from '../../../web/tests/scenarios/any-host-suite.fixture.js';
import { classes, errors } from '../../../web/tests/scenarios/any-host-values.fixture.js';
import { expect } from '../../harness/page/expect.js';
import { until } from '../../harness/page/until.js';

const worker = () => new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
const connection = connect({ url: '/grains', token: () => 'ann', errors, classes });
const shown = {};

/** Gives what failed, by title. */
async function runSuite({ grain }) {
  const failures = {};
  for (const [title, run] of Object.entries(suite)) {
    const prefix = crypto.randomUUID();
    await run({ grain: (type, key) => grain(type, prefix + key), expect, until }).catch((error) => {
      failures[title] = `${error?.stack ?? error}`;
    });
  }
  return { scenarios: Object.keys(suite).length, failures };
}

window.app = {
  connect,
  connection,
  shown,
  start: () => start({ worker, errors, classes }),
  runSuite,
  follow(type, key, method) {
    live(connection.grain(type, key))
      [method]()
      .subscribe(({ value }) => {
        shown[key] = value;
      });
  },
};
