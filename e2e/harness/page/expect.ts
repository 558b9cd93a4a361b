// Vitest's matchers without its runner, which cannot live in a plain page.

import {
  type Assertion,
  type AsymmetricMatchersContaining,
  JestAsymmetricMatchers,
  JestChaiExpect,
  JestExtend,
} from '@vitest/expect';
import * as chai from 'chai';

interface Expect extends AsymmetricMatchersContaining {
  <T>(actual: T, message?: string): Assertion<T>;
  any(type: unknown): unknown;
  anything(): unknown;
  not: AsymmetricMatchersContaining;
}

chai.use(JestExtend);
chai.use(JestChaiExpect);
chai.use(JestAsymmetricMatchers);

export const expect = chai.expect as unknown as Expect;
