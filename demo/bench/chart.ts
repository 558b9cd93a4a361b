import { element } from '../ui/dom.js';
import { MISSED, type Row, remarkOn, type Section, sectionsOf } from './report.js';
import type { Result, Venue } from './types.js';

function drawRow(row: Row, longest: number, isBest: boolean): HTMLElement {
  const bar = element('div', 'bench-bar');
  bar.style.width = `${longest > 0 ? (100 * Math.max(row.value, 0)) / longest : 0}%`;
  return element(
    'tr',
    row.isSubject ? 'bench-subject' : '',
    Object.assign(element('th', '', row.contender), { scope: 'row' }),
    element('td', '', bar),
    element('td', 'bench-figure', row.figure),
    element('td', 'bench-best', isBest ? 'best' : ''),
  );
}

function drawFinding({ contender, figure, comparison, must, goal, verdict }: Row): HTMLElement[] {
  const bounds = [must && `must be ${must}`, goal && `goal ${goal}`].filter(Boolean).join(', ');
  if (!comparison && !bounds) return [];
  const note =
    verdict === MISSED ? element('small', 'bench-missed', `${bounds}: missed`) : element('small', '', bounds);
  return [element('li', '', comparison || `${contender}: ${figure}`, ' ', note)];
}

/** Nobody wins alone, or by less than the figures show. */
function winnerOf({ metric, rows }: Section): Row | undefined {
  const [best, second] = rows.toSorted((a, b) => (a.value - b.value) * (metric.higherIsBetter ? -1 : 1));
  return second && second.figure !== best?.figure ? best : undefined;
}

function drawSection(section: Section): HTMLElement[] {
  const { title, metric, rows } = section;
  const longest = Math.max(...rows.map(({ value }) => value));
  const winner = winnerOf(section);
  const direction = `${metric.higherIsBetter ? 'longer' : 'shorter'} is better`;
  const per = metric.unit === 'µs' && !/for each|per call/.test(title) ? 'time for each call' : '';
  const table = element(
    'table',
    'bench-chart',
    element('caption', '', [metric.label, per, direction].filter(Boolean).join(', ')),
    element('tbody', '', ...rows.map((row) => drawRow(row, longest, row === winner))),
  );
  return [table, element('ul', 'bench-findings', ...rows.flatMap(drawFinding))];
}

export function drawResult(result: Result, venue: Venue): HTMLElement[] {
  const remark = remarkOn(result);
  if (remark) return [element('p', result.error ? 'bench-missed' : '', remark)];
  return sectionsOf(result, venue, 'bars').flatMap(drawSection);
}
