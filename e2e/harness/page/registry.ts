// Node loads this too, to learn the scenarios' names.

import type { Context } from './context.js';
import type { Listing, ScenarioOptions } from './protocol.js';

export interface Scenario extends Listing {
  body(t: Context): unknown;
}

const topics = new Map<string, Map<string, Scenario>>();
let loading = '';

export function scenario(name: string, body: Scenario['body'], options: ScenarioOptions = {}): void {
  const scenarios = topics.get(loading);
  if (!scenarios) throw new Error(`Scenario "${name}" must be declared while its topic loads.`);
  if (scenarios.has(name)) throw new Error(`Two scenarios of ${loading} are named "${name}".`);
  scenarios.set(name, { timeoutMs: 20_000, ...options, topic: loading, name, body });
}

export async function load(
  topic: string,
  importTopic: () => Promise<unknown>,
): Promise<Map<string, Scenario>> {
  const scenarios = topics.get(topic) ?? new Map();
  topics.set(topic, scenarios);
  loading = topic;
  await importTopic();
  loading = '';
  return scenarios;
}
