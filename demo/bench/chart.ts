import { element } from '../ui/dom.js';
import { MISSED, type Row, remarkOn, type Section, sectionsOf } from './report.js';
import type { Result, Venue } from './types.js';

function drawRow(row: Row, longest: number): HTMLElement {
  const bar = element('div', 'bench-bar');
  bar.style.width = `${longest > 0 ? (100 * Math.max(row.value, 0)) / longest : 0}%`;
  const bounds = [row.must && `must be ${row.must}`, row.goal && `goal ${row.goal}`]
    .filter(Boolean)
    .join(', ');
  const isMissed = row.verdict === MISSED;
  return element(
    'tr',
    row.isSubject ? 'bench-subject' : '',
    Object.assign(element('th', '', row.contender), { scope: 'row' }),
    element('td', 'bench-track', bar),
    element('td', 'bench-figure', row.figure),
    element(
      'td',
      'bench-ratio',
      row.ratio,
      element('small', isMissed ? 'bench-missed' : '', isMissed ? `${bounds}: missed` : bounds),
    ),
  );
}

function drawSection({ metric, rows }: Section): HTMLElement {
  const longest = Math.max(...rows.map(({ value }) => value));
  const direction = `${metric.higherIsBetter ? 'longer' : 'shorter'} is better`;
  return element(
    'table',
    'bench-chart',
    element('caption', '', metric.label ? `${metric.label}, ${direction}` : direction),
    element('tbody', '', ...rows.map((row) => drawRow(row, longest))),
  );
}

export function drawResult(result: Result, venue: Venue): HTMLElement[] {
  const remark = remarkOn(result);
  if (remark) return [element('p', result.error ? 'bench-missed' : '', remark)];
  return sectionsOf(result, venue).map(drawSection);
}
