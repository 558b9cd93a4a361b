// From samples to rows, for the page's chart and the driver's table alike.

import { median } from './timing.js';
import type { Figures, Metric, Result, Target, Venue } from './types.js';

export interface Row {
  contender: string;
  isSubject: boolean;
  value: number;
  figure: string;
  ratio: string;
  /** The ratio as a sentence that names both sides. */
  comparison: string;
  must: string;
  goal: string;
  verdict: string;
}

export interface Section {
  title: string;
  metric: Metric;
  rows: Row[];
}

export const MISSED = 'NO';

const format = (value: number) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const withUnit = (value: number, unit: string) => `${format(value)} ${unit}`.trim().replace(/ (?=[%/])/, '');

/** Round by round, since the two figures of one round were taken at nearly the same moment. */
function ratiosOf(metric: Metric, subject: number[], other: number[]): number[] {
  const isInverse = metric.ratio === 'speed' && !metric.higherIsBetter;
  return other
    .map((value, round) => ((subject[round] ?? NaN) / value) ** (isInverse ? -1 : 1))
    .filter(Number.isFinite);
}

function describeRatio(metric: Metric, ratio: number, ratios: number[], rival = ''): string {
  if (ratios.length === 0 || !Number.isFinite(ratio)) return '';
  const spread = `${format(Math.min(...ratios))}–${format(Math.max(...ratios))}`;
  return `${format(ratio)}× the ${metric.ratio}${rival && ` of ${rival}`} (${spread})`;
}

function judge(value: number, { must, goal }: Target, isFloor: boolean, show: (bound: number) => string) {
  const describe = (bound?: number) => (bound === undefined ? '' : `${isFloor ? '≥' : '≤'} ${show(bound)}`);
  const meets = (bound?: number) => bound !== undefined && (isFloor ? value >= bound : value <= bound);
  let verdict = '';
  if (meets(goal)) verdict = 'goal';
  else if (must !== undefined) verdict = meets(must) ? 'yes' : MISSED;
  else if (goal !== undefined) verdict = 'short of the goal';
  return { must: describe(must), goal: describe(goal), verdict };
}

function targetsOf({ isCall }: Result, metric: Metric, { isChromium, isolated }: Venue): Metric['targets'] {
  if (!isolated) return isChromium ? metric.plainTargets : {};
  return isChromium ? metric.targets : (metric.otherTargets ?? (isCall ? { Comlink: { must: 1 } } : {}));
}

/**
 * A ratio is the median of the rounds' own, which a noisy machine disturbs least. That can fall on the other
 * side of 1 than the two figures do, so what stands under a chart is the ratio of its bars.
 */
export function sectionsOf(result: Result, venue: Venue, ratioOf: 'rounds' | 'bars' = 'rounds'): Section[] {
  const sections = Object.entries(result.metrics).map(([key, metric]) => {
    const valuesOf = (samples: Figures[] = []) => samples.flatMap((figures) => figures[key] ?? []);
    const summarize = (values: number[]) => (metric.highest ? Math.max(...values) : median(values));
    const targets = targetsOf(result, metric, venue);
    const subject = valuesOf(result.samples[result.subject]);
    const rows = Object.entries(result.samples).flatMap(([contender, samples]): Row[] => {
      const values = valuesOf(samples);
      if (values.length === 0) return [];
      const isSubject = contender === result.subject;
      const value = summarize(values);
      const ratios = isSubject || !metric.ratio ? [] : ratiosOf(metric, subject, values);
      const factor = median(ratioOf === 'bars' ? ratiosOf(metric, [summarize(subject)], [value]) : ratios);
      const target = targets?.[contender] ?? {};
      const judgement = isSubject
        ? judge(value, target, metric.higherIsBetter === true, (bound) => withUnit(bound, metric.unit))
        : judge(factor, target, metric.ratio === 'speed', (bound) => `${format(bound)}×`);
      const figure = withUnit(value, metric.unit);
      const ratio = describeRatio(metric, factor, ratios);
      const comparison = ratio && `${result.subject} has ${describeRatio(metric, factor, ratios, contender)}`;
      return [{ contender, isSubject, value, figure, ratio, comparison, ...judgement }];
    });
    return { title: metric.label ? `${result.title}: ${metric.label}` : result.title, metric, rows };
  });
  return sections.filter(({ rows }) => rows.length > 0);
}

export function remarkOn({ error, skipped }: Result): string | undefined {
  if (error) return `FAILED: ${error}`;
  return skipped && `Skipped: ${skipped}.`;
}

export function toMarkdown(results: Result[], venue: Venue): string {
  const header = ['Case', 'Contender', 'Median', 'The first has (range)', 'Must reach', 'Goal', 'Met'];
  const lines = results.flatMap((result) =>
    sectionsOf(result, venue).flatMap(({ title, metric, rows }) =>
      rows.map(({ contender, figure, ratio, must, goal, verdict }, index) => {
        const name = index === 0 ? `${title}${metric.highest ? ', worst round' : ''}` : '';
        return [name, contender, figure, ratio, must, goal, verdict];
      }),
    ),
  );
  const table = [header, header.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`);
  const remarks = results.flatMap((result) => {
    const remark = remarkOn(result);
    return remark ? [`- ${result.title}. ${remark}`] : [];
  });
  return [...table, ...(remarks.length > 0 ? ['', ...remarks] : [])].join('\n');
}
