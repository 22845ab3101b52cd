// Two tests side by side.
import {href} from './address.js';
import {get, pathOf} from './api.js';
import {el, fill} from './dom.js';
import * as format from './format.js';
import {distributionCard, sizeCard, tracesOf} from './test_charts.js';
import {testNotices} from './test_page.js';
import * as terms from './test_terms.js';
import {
  buttonLink, card, chips, columns, empty, heading, muted, row, table, verdictBadge,
} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */
/** @typedef {import('./types.js').Flow} Flow */
/** @typedef {{name: string, read: (flow: Flow | null | undefined) => number | null}} Measure */

const NAMES = ['A', 'B'];

/** @param {Test} test @param {number} index */
const summary = (test, index) => card(NAMES[index],
  row(el('a', {href: href('tests', test.id)}, el('b', {}, terms.title(test))), verdictBadge(test)),
  row(muted(`${terms.method(test)} · ${format.time(test.created_at)}`), chips(test.request.labels)),
  testNotices(test));

/** @param {Test} test @param {number | null} a @param {number | null} b */
function change(test, a, b) {
  if (!a || b === null) return format.NONE;
  const ratio = b / a - 1;
  const text = `${ratio < 0 ? '−' : '+'}${Math.abs(ratio * 100).toFixed(1)}%`;
  if (Math.abs(ratio) < 0.02) return muted(text);
  const better = (ratio > 0) === terms.isBandwidth(test);
  return el('span', {class: `toned ${better ? 'good' : 'bad'}`},
    `${text} ${better ? 'better' : 'worse'}`);
}

/** @param {Test[]} tests */
function figures(tests) {
  const [first] = tests;
  /** @type {Measure[]} */
  const measures = [{name: terms.figureName(first), read: (flow) => terms.figure(first, flow)}];
  if (!terms.isBandwidth(first)) {
    measures.push({name: '99th percentile', read: (flow) => flow?.latency?.p99_ns ?? null});
  }
  const sizes = new Set(tests.flatMap(({results}) => results.map((result) => result.size_bytes)));
  const directions = [...new Set(tests.flatMap(terms.directions))];
  const rows = [...sizes].sort((a, b) => a - b).flatMap((size) => directions.flatMap(
    (direction) => measures.map(({name, read}) => ({
      size, direction, name,
      values: tests.map(({results}) =>
        read(results.find((result) => result.size_bytes === size)?.[direction])),
    }))));
  if (!rows.length) return empty('No figures', 'Neither test measured anything.');
  return table(rows, [
    ['Size', ({size}) => format.bytes(size)],
    ['Direction', ({direction}) => direction],
    ['Figure', ({name}) => name],
    ['A', ({values}) => terms.unitOf(first)(values[0]), 'number'],
    ['B', ({values}) => terms.unitOf(first)(values[1]), 'number'],
    ['From A to B', ({values}) => change(first, values[0], values[1]), 'number'],
  ]);
}

/** @param {Test[]} tests */
function charts(tests) {
  const traces = tests.flatMap((test, index) => tracesOf(test).map((trace) => ({
    ...trace, name: `${NAMES[index]} ${trace.direction}`, colour: index ? 'reverse' : 'forward',
  })));
  const shared = tests[0].results.map((result) => result.size_bytes).find(
    (size) => tests[1].results.some((result) => result.size_bytes === size));
  return columns(distributionCard(traces, shared), sizeCard(traces));
}

/** @param {Test[]} tests */
function differences(tests) {
  const [a, b] = tests.map(({request}) => new Map(format.flatten(request)));
  const names = [...new Set([...a.keys(), ...b.keys()])].filter(
    (name) => a.get(name) !== b.get(name));
  return card('Settings that differ', names.length ? table(names, [
    ['Setting', (name) => el('code', {}, name)],
    ['A', (name) => a.get(name) ?? format.NONE, 'prose'],
    ['B', (name) => b.get(name) ?? format.NONE, 'prose'],
  ]) : muted('None: both ran with the same settings.'));
}

/** @param {import('./types.js').Visit} visit */
export async function comparePage({root, query, signal}) {
  const [a, b] = [query.get('a'), query.get('b')];
  if (!a || !b) {
    fill(root, heading('Compare'), empty('Two tests are needed', 'Pick them in the history.',
      buttonLink('History', '#/tests')));
    return;
  }
  /** @type {Test[]} */
  const tests = await Promise.all([a, b].map((id) => get(pathOf('tests', id), signal)));
  const [kindA, kindB] = tests.map(terms.figureName);
  fill(root,
    heading('Compare', {actions: buttonLink('Swap A and B', href('compare', '', {a: b, b: a}))}),
    columns(tests.map(summary)),
    kindA === kindB ? [charts(tests), card('Figures', figures(tests))] : card('Figures',
      empty('These do not compare', `A measured ${kindA.toLowerCase()}, ` +
        `and B ${kindB.toLowerCase()}.`)),
    differences(tests));
}
