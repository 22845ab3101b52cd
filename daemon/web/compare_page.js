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
/** @typedef {import('./types.js').Direction} Direction */

const NAMES = ['Older', 'Newer'];
/** @type {Record<string, string>} */
const OPPOSITES = {forward: 'reverse', reverse: 'forward', local: 'remote', remote: 'local'};

/** @param {Test} test @param {number} index */
const summary = (test, index) => card(NAMES[index],
  row(el('a', {href: href('tests', test.id)}, el('b', {}, terms.title(test))), verdictBadge(test)),
  row(muted(`${terms.method(test)} · ${format.time(test.created_at)}`), chips(test.request.labels)),
  testNotices(test));

/**
 * Whether the two began at opposite ends. The GID tells apart the ports of one host.
 * @param {Test[]} tests
 */
function areOpposite([a, b]) {
  /** @param {import('./types.js').Side} one @param {import('./types.js').Side} other */
  const likeness = (one, other) => Number(Boolean(one.host) && one.host === other.host) +
    Number(Boolean(one.gid) && one.gid === other.gid);
  return likeness(a.local, b.remote) + likeness(a.remote, b.local) >
    likeness(a.local, b.local) + likeness(a.remote, b.remote);
}

/**
 * Between the older test's word for a side or a direction, and that of the test at `index`.
 * @template {string} Word
 * @param {Test[]} tests
 * @param {number} index
 * @param {Word} word
 */
const matching = (tests, index, word) =>
  /** @type {Word} */ (index > 0 && areOpposite(tests) ? OPPOSITES[word] ?? word : word);

/**
 * The same for a measured direction. A round trip crosses both wires, so two tests that have one
 * each always match.
 * @param {Test[]} tests
 * @param {number} index
 * @param {Direction} direction
 */
function matchingWay(tests, index, direction) {
  const ways = tests.map(terms.directions);
  if (terms.isBandwidth(tests[0]) || ways.flat().length > 2) {
    return matching(tests, index, direction);
  }
  if (ways[0][0] === ways[index][0]) return direction;
  return direction === 'forward' ? 'reverse' : 'forward';
}

/** @param {Test[]} tests @param {Direction} direction the older one's */
function wayOfBoth(tests, direction) {
  const [older, newer] = tests.map((test, i) => terms.way(test, matchingWay(tests, i, direction)));
  return older === newer ? older : `${older}, then ${newer}`;
}

/** @param {Test} test @param {number | null} a @param {number | null} b */
function change(test, a, b) {
  if (!a || b === null) return format.NONE;
  const ratio = b / a - 1;
  const text = `${ratio <= -0.0005 ? '−' : '+'}${Math.abs(ratio * 100).toFixed(1)}%`;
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
  const directions = [...new Set(tests.flatMap(
    (test, i) => terms.directions(test).map((direction) => matchingWay(tests, i, direction))))];
  const rows = [...sizes].sort((a, b) => a - b).flatMap((size) => directions.flatMap(
    (direction) => measures.map(({name, read}) => ({
      size, direction, name,
      values: tests.map(({results}, i) => read(
        results.find((result) => result.size_bytes === size)?.[matchingWay(tests, i, direction)])),
    }))));
  if (!rows.length) return empty('No figures', 'Neither test measured anything.');
  return table(rows, [
    ['Size', ({size}) => format.bytes(size)],
    ['Direction', ({direction}) => wayOfBoth(tests, direction)],
    ['Figure', ({name}) => name],
    [NAMES[0], ({values}) => terms.unitOf(first)(values[0]), 'number'],
    [NAMES[1], ({values}) => terms.unitOf(first)(values[1]), 'number'],
    ['Change', ({values}) => change(first, values[0], values[1]), 'number'],
  ]);
}

/** @param {Test[]} tests */
function charts(tests) {
  const traces = tests.flatMap((test, index) => tracesOf(test).map((trace) => ({
    ...trace,
    name: `${NAMES[index]}: ${trace.name}`,
    colour: index ? 'reverse' : 'forward',
    dashed: matchingWay(tests, index, trace.direction) === 'reverse',
  })));
  const shared = tests[0].results.map((result) => result.size_bytes).find(
    (size) => tests[1].results.some((result) => result.size_bytes === size));
  return columns(distributionCard(traces, shared), sizeCard(traces));
}

/** @param {Test[]} tests */
function differences(tests) {
  // The hosts are named above, and sides and directions here are the older test's.
  const [a, b] = tests.map(({request}, i) => new Map(format.flatten({
    ...request, peer: null, direction: matching(tests, i, request.direction),
  }).map(([name, value]) => [
    name.replace(/(?<=^|^expect\.)\w+(?=\.)/g, (word) => matching(tests, i, word)), value])));
  const names = [...new Set([...a.keys(), ...b.keys()])].filter(
    (name) => a.get(name) !== b.get(name));
  return card('Settings that differ', areOpposite(tests) && muted(
    `They began at opposite ends. Here local means ${terms.localName(tests[0])} for both.`),
  names.length ? table(names, [
    ['Setting', (name) => el('code', {}, name)],
    [NAMES[0], (name) => a.get(name) ?? format.NONE, 'prose'],
    [NAMES[1], (name) => b.get(name) ?? format.NONE, 'prose'],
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
  tests.sort((one, other) => one.created_at.localeCompare(other.created_at));
  const [kindA, kindB] = tests.map(terms.figureName);
  fill(root,
    heading('Compare'),
    columns(tests.map(summary)),
    kindA === kindB ? [charts(tests), card('Figures', figures(tests))] : card('Figures',
      empty('These do not compare', `The older measured ${kindA.toLowerCase()}, ` +
        `and the newer ${kindB.toLowerCase()}.`)),
    differences(tests));
}
