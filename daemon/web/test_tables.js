// A test's tables: figures, checks, endpoints and counters.
import {key} from './chart.js';
import {el} from './dom.js';
import * as format from './format.js';
import {tracesOf} from './test_charts.js';
import {directions, figureName, figureText, isBandwidth, sideName, way} from './test_terms.js';
import {card, muted, table, verdictBadge} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */
/** @typedef {import('./types.js').Side} Side */

/** @type {Record<string, (value: number | null) => string>} */
const CHECK_UNITS = {
  min_bits_per_s: format.rate,
  min_link_ratio: format.percent,
  max_p99_ns: format.nanoseconds,
  max_loss_ratio: format.percent,
  min_share_ratio: format.percent,
  min_worst_second_ratio: format.percent,
  max_unloaded_ratio: format.percent,
};

/** @type {[string, 'min_ns' | 'p50_ns' | 'p90_ns' | 'p99_ns' | 'p999_ns' | 'max_ns'][]} */
export const PERCENTILES = [['Min', 'min_ns'], ['Median', 'p50_ns'], ['p90', 'p90_ns'],
  ['p99', 'p99_ns'], ['p99.9', 'p999_ns'], ['Max', 'max_ns']];

/** @type {[string, (side: Side) => string][]} */
const SIDE_FACTS = [
  ['Port', format.port],
  ['Rail', (side) => side.rail ?? format.NONE],
  ['Link rate', (side) => format.rate(side.link_bits_per_s)],
  ['MTU', (side) => String(side.mtu ?? format.NONE)],
  ['GID', (side) => side.gid ?? format.NONE],
  ['CPU time', (side) => format.seconds(side.cpu_s)],
];

/** @type {typeof SIDE_FACTS} */
const GPU_FACTS = [
  ['GPU', (side) => side.gpu ?? format.NONE],
  ['GPU registration', (side) => side.gpu_registration ?? format.NONE],
];

/** @param {Test} test */
export function figuresCard(test) {
  const rows = test.results.flatMap((result) => tracesOf(test).flatMap((trace) => {
    const flow = result[trace.direction];
    const row = {trace, size: result.size_bytes, flow, latency: flow?.latency, load: 'Loaded'};
    const idle = {...row, flow: null, latency: flow?.idle_latency, load: 'Idle'};
    return result.load ? [idle, row] : [row];
  }));
  /** @typedef {import('./widgets.js').Column<typeof rows[0]>} Column */
  /** @type {Column[]} */
  const figures = isBandwidth(test) ? [
    [figureName(test), ({flow}) => figureText(test, flow), 'number'],
    ['Messages a second', ({flow}) => format.amount(flow?.messages_per_s), 'number'],
  ] : [
    ...PERCENTILES.map(([name, member]) => /** @type {Column} */ (
      [name, ({latency}) => format.nanoseconds(latency?.[member]), 'number'])),
    ['Samples', ({latency}) => format.count(latency?.samples), 'number'],
  ];
  return rows.length > 0 && card('Figures', table(rows, [
    ['Size', ({size}) => format.bytes(size)],
    ['Direction', ({trace}) => [key(trace), trace.name]],
    Boolean(test.request.load) && ['Ports', ({load}) => load],
    ...figures,
    rows.some(({flow}) => flow?.lost != null) &&
      ['Lost', ({flow}) => format.count(flow?.lost), 'number'],
    ['Window', ({flow}) => format.seconds(flow?.window_s), 'number'],
  ]));
}

/** @param {Test} test what its load carried */
export function loadCard(test) {
  const {load, traffic_class: trafficClass, service_level: serviceLevel} = test.request;
  const rows = test.results.flatMap((result) => directions({...test, request: load ?? {}}).flatMap(
    (direction) => {
      const flow = result.load?.[direction];
      return flow ? [{direction, flow, size: result.size_bytes}] : [];
    }));
  return rows.length > 0 && card('Load', table(rows, [
    test.results.length > 1 && ['Beside', ({size}) => format.bytes(size)],
    ['Direction', ({direction}) => way(test, direction)],
    ['Bandwidth', ({flow}) => (flow.offered_bits_per_s === null ? format.rate(flow.bits_per_s) :
      `${format.rate(flow.offered_bits_per_s)} offered`), 'number'],
    ['Messages a second', ({flow}) => format.amount(flow.messages_per_s), 'number'],
    ['Window', ({flow}) => format.seconds(flow.window_s), 'number'],
  ]), muted(`${format.capital(load.verb)} of ${format.bytes(load.size_bytes)} on ` +
    `${load.transport.toUpperCase()}, in traffic class ${load.traffic_class} and service level ` +
    `${load.service_level}. The round trips are in ${trafficClass} and ${serviceLevel}.`));
}

/** @param {Test} test */
export function checksCard(test) {
  /** @param {{name: string}} check */
  const unit = ({name}) => CHECK_UNITS[name] ?? format.count;
  const checks = ['fail', 'inconclusive', 'pass'].flatMap(
    (verdict) => test.checks.filter((check) => check.verdict === verdict));
  return checks.length > 0 && card('Checks', table(checks, [
    ['Verdict', (check) => verdictBadge(check)],
    ['Expectation', ({name, counter, load}) =>
      el('code', {}, load && 'load: ', name, counter && ` ${counter}`)],
    ['Limit from', (check) => (check.default ? 'default' : 'request')],
    ['Of', ({direction, side}) => (direction ? way(test, direction) : sideName(test, side ?? ''))],
    ['Size', (check) => format.bytes(check.size_bytes), 'number'],
    ['Limit', (check) => unit(check)(check.limit), 'number'],
    ['Measured', (check) => unit(check)(check.measured), 'number'],
    ['Why', ({detail}) => detail ?? '', 'prose'],
  ]));
}

/** @param {Test} test */
export const endpointsCard = (test) => Boolean(test.local.device || test.remote.device) &&
  card('Endpoints', table(SIDE_FACTS.concat(test.local.gpu || test.remote.gpu ? GPU_FACTS : []), [
    ['Host', ([name]) => muted(name)],
    [sideName(test, 'local'), ([, read]) => read(test.local), 'number'],
    [sideName(test, 'remote'), ([, read]) => read(test.remote), 'number'],
  ]));

/** @param {Side} side @param {string} name */
function counterChange({counters}, name) {
  const change = counters?.[name];
  if (change === null) return 'stuck at its maximum';
  return change ? `+${format.count(change)}` : muted(format.count(change));
}

/** @param {Side} side @param {string} name */
function commonChange({common_counters: common}, name) {
  const change = common?.[name];
  if (change === null || change === undefined) return muted('not counted');
  return change ? `+${format.count(change)}` : muted(format.count(change));
}

/**
 * The meanings that either port has a counter for.
 * @param {Test} test
 */
function commonTable(test) {
  const {local, remote} = test;
  const names = ['loss', 'damage', 'flaps', 'ecn', 'pause'].filter((name) => [local, remote].some(
    (side) => typeof side.common_counters?.[name] === 'number'));
  return names.length > 0 && table(names, [
    ['Meaning', (name) => el('code', {}, name)],
    [sideName(test, 'local'), (name) => commonChange(local, name), 'number'],
    [sideName(test, 'remote'), (name) => commonChange(remote, name), 'number'],
  ]);
}

/** @param {Test} test */
export function countersCard(test) {
  const {local, remote} = test;
  if (!local.counters && !remote.counters) return null;
  const all = Object.keys({...local.counters, ...remote.counters});
  const changed = all.filter((name) => [local, remote].some(
    ({counters}) => counters && name in counters && counters[name] !== 0));
  const still = all.length - changed.length;
  return card('Counter changes',
    commonTable(test),
    changed.length > 0 && table(changed, [
      ['Counter', (name) => el('code', {}, name)],
      [sideName(test, 'local'), (name) => counterChange(local, name), 'number'],
      [sideName(test, 'remote'), (name) => counterChange(remote, name), 'number'],
    ]),
    muted('Port-wide; port_*_data counts 4-byte words. ' +
      `${format.plural(still, 'counter')} did not change.`));
}
