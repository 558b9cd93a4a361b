import { MISSED, type Row, remarkOn, type Section, sectionsOf } from './report.js';
import type { Result } from './types.js';

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function drawRow(row: Row, longest: number): HTMLElement {
  const bar = element('div', { className: 'bench-bar' });
  bar.style.width = `${longest > 0 ? (100 * Math.max(row.value, 0)) / longest : 0}%`;
  const bounds = [row.must && `must be ${row.must}`, row.goal && `goal ${row.goal}`]
    .filter(Boolean)
    .join(', ');
  const isMissed = row.verdict === MISSED;
  return element(
    'tr',
    { className: row.isSubject ? 'bench-subject' : '' },
    element('th', { scope: 'row' }, row.contender),
    element('td', { className: 'bench-track' }, bar),
    element('td', { className: 'bench-figure' }, row.figure),
    element(
      'td',
      { className: 'bench-ratio' },
      row.ratio,
      element(
        'small',
        { className: isMissed ? 'bench-missed' : '' },
        isMissed ? `${bounds}: missed` : bounds,
      ),
    ),
  );
}

function drawSection({ metric, rows }: Section): HTMLElement {
  const longest = Math.max(...rows.map(({ value }) => value));
  const direction = `${metric.higherIsBetter ? 'longer' : 'shorter'} is better`;
  return element(
    'table',
    { className: 'bench-chart' },
    element('caption', {}, metric.label ? `${metric.label}, ${direction}` : direction),
    element('tbody', {}, ...rows.map((row) => drawRow(row, longest))),
  );
}

export function drawResult(result: Result, isChromium: boolean): HTMLElement[] {
  const remark = remarkOn(result);
  if (remark) return [element('p', { className: result.error ? 'bench-missed' : '' }, remark)];
  return sectionsOf(result, isChromium).map(drawSection);
}
