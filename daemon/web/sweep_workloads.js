// What a sweep adds for traffic shaped like a job: collectives, loaded latency and congestion.
import {el} from './dom.js';
import * as format from './format.js';
import {endpointName, railName} from './sweep_terms.js';
import {badge, card, muted, table, verdictBadge} from './widgets.js';

/** @typedef {import('./types.js').Sweep} Sweep */
/** @typedef {import('./types.js').Summary} Summary */
/** @typedef {import('./types.js').Collective} Collective */
/** @typedef {import('./types.js').Congestion} Congestion */

/** @param {number} bytesPerS as nccl-tests gives it */
const gigabytes = (bytesPerS) => `${Number((bytesPerS / 1e9).toPrecision(3))} GB/s`;

/** @param {Collective[]} rows */
const collectiveTable = (rows) => table(rows, [
  ['Rail', ({rail}) => rail],
  ['Ranks', ({ranks}) => format.count(ranks), 'number'],
  ['Size', (row) => format.bytes(row.size_bytes), 'number'],
  ['Time', (row) => format.seconds(row.time_s), 'number'],
  ['Algorithm bandwidth', (row) => gigabytes(row.algorithm_bytes_per_s), 'number'],
  ['Bus bandwidth', ({bus_bytes_per_s: bus}) =>
    [el('b', {}, gigabytes(bus)), ' ', muted(format.rate(8 * bus))], 'number'],
  ['The link that set the pace', ({slowest}) => (slowest ?
    `${endpointName(slowest.from)} → ${endpointName(slowest.to)}` : format.NONE), 'prose'],
  ['Its rate', ({slowest}) => format.rate(slowest?.bits_per_s), 'number'],
]);

/** @param {Summary} summary */
export function collectivesCard({collectives: rows}) {
  if (!rows?.length) return null;
  const largest = rows.filter(({rail}, i) => rows[i + 1]?.rail !== rail);
  return card('Collective',
    muted('By nccl-tests\' definitions. The rails ran together, and no arithmetic was done. ' +
      'The rails\' medians below are of ordinary tests, which follow the collective.'),
    collectiveTable(largest), rows.length > largest.length &&
      el('details', {}, el('summary', {}, 'Every size'), collectiveTable(rows)));
}

/** @param {Summary} summary */
export const loadedLatencyCard = ({loaded_latency: rows}) => rows && rows.length > 0 &&
  card('Latency under load',
    muted('The medians of each rail\'s links. The maps show the loaded p50.'),
    table(rows, [
      ['Rail', railName],
      ['Load', (row) => format.rate(row.load_bits_per_s), 'number'],
      ['Idle p50', (row) => format.nanoseconds(row.idle_p50_ns), 'number'],
      ['Loaded p50', (row) => format.nanoseconds(row.p50_ns), 'number'],
      ['Idle p99', (row) => format.nanoseconds(row.idle_p99_ns), 'number'],
      ['Loaded p99', (row) => format.nanoseconds(row.p99_ns), 'number'],
      ['Worst loaded p99', (row) => format.nanoseconds(row.worst_p99_ns), 'number'],
    ]));

/**
 * A finding is no fault unless the request says what the site intends.
 * @param {Congestion} row
 */
const findingBadges = ({status, findings}) => (findings.length ?
  findings.map((finding) => el('div', {}, badge('unsure', format.words(finding)))) :
  badge(status === 'healthy' ? 'good' : 'unknown', status));

/** @param {Sweep} sweep */
export function congestionCard({summary, checks}) {
  const rows = summary?.congestion;
  if (!rows?.length) return null;
  const expected = checks.filter(({detail}) => detail);
  return card('ECN and PFC',
    table(rows, [
      ['Port', ({target}) => endpointName(target)],
      ['Finding', findingBadges],
      ['What happened', ({detail}) => detail, 'prose'],
      ['Marked', (row) => format.count(row.ecn_marked), 'number'],
      ['CNPs sent', (row) => format.count(row.cnp_sent), 'number'],
      ['Handled', (row) => format.count(row.cnp_handled), 'number'],
      ['Senders paused', (row) => format.count(row.pause_received), 'number'],
      ['Resends', (row) => format.count(row.resends), 'number'],
    ]),
    expected.length > 0 && table(expected, [
      ['Expected', ({name}) => format.words(name)],
      ['Rail', railName],
      ['Verdict', verdictBadge],
      ['Why', ({detail}) => detail, 'prose'],
    ]));
}
