// Vitest's matchers without its runner, which cannot live in a plain page.

import {
  type Assertion,
  type AsymmetricMatchersContaining,
  customMatchers,
  type ExpectStatic,
  JestAsymmetricMatchers,
  JestChaiExpect,
  JestExtend,
  setState,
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

// toBeOneOf and toSatisfy come as extensions, which look for a state on `expect`.
setState({}, expect as ExpectStatic);
(chai.expect as unknown as { extend(to: Expect, matchers: object): void }).extend(expect, customMatchers);
