import { expect, test } from 'vitest';
import { ResourceManager, resolvePolicy, type SchedulerPolicy } from './index.js';
import { TestScheduler, thrownBy } from './scheduler.fixture.js';

test('fills in the defaults', () => {
  expect(resolvePolicy('p', { maxConcurrency: undefined }, 8)).toEqual({
    minConcurrency: 1,
    maxConcurrency: 8,
    targetOversubscriptionFactor: 1,
    dynamicProgressFeedback: true,
  });
});

test('the default maximum rises to the minimum, and the minimum may be 0', () => {
  expect(resolvePolicy('p', { minConcurrency: 12 }, 8).maxConcurrency).toBe(12);
  expect(resolvePolicy('p', { minConcurrency: 0 }, 8).minConcurrency).toBe(0);
});

test.each<[object, string]>([
  [{ minConcurrency: 3, maxConcurrency: 2 }, 'minConcurrency must be at most maxConcurrency (2), not 3'],
  [{ minConcurrency: -1 }, 'minConcurrency must be'],
  [{ minConcurrency: 1.5 }, 'minConcurrency must be'],
  [{ minConcurrency: 1e9 }, 'minConcurrency must be'],
  [{ minConcurrency: '2' }, 'minConcurrency must be'],
  [{ minConcurrency: 0, maxConcurrency: 0 }, 'maxConcurrency must be'],
  [{ maxConcurrency: Number.NaN }, 'maxConcurrency must be'],
  [{ targetOversubscriptionFactor: 0 }, 'targetOversubscriptionFactor must be'],
  [{ targetOversubscriptionFactor: 1.5 }, 'targetOversubscriptionFactor must be'],
  [{ dynamicProgressFeedback: 1 }, 'dynamicProgressFeedback must be'],
  [{ maxConcurency: 2 }, 'maxConcurency is not an option'],
])('refuses %o, naming the field', (fields, message) => {
  const policy = fields as Partial<SchedulerPolicy>;
  expect(thrownBy(() => resolvePolicy('schedulers.ui', policy, 8))).toContain(
    `INVALID_OPTION: schedulers.ui.${message}`,
  );
  expect(thrownBy(() => new TestScheduler(new ResourceManager(), policy))).toContain(
    `INVALID_OPTION: scheduler.getPolicy().${message}`,
  );
});
