// An ended sweep in words and tables: suspects, totals, rails, leaves, lost hosts, its plan.
import {el} from './dom.js';
import * as format from './format.js';
import {OPEN_SUSPECTS, suspectPlaces, suspectTitle} from './suspect_terms.js';
import {UNJUDGED, endpointName, isJudged, linkHref, railName, sweepUnit} from './sweep_terms.js';
import {
  advice, card, folded, muted, notice, stack, table, tile, tiles, verdictBadge,
} from './widgets.js';

/** @typedef {import('./types.js').Sweep} Sweep */
/** @typedef {import('./types.js').Summary} Summary */
/** @typedef {import('./types.js').Suspect} Suspect */

const OPEN_LEAVES = 16;

/**
 * @param {Suspect} suspect
 * @param {string | null} sweepId of the sweep that has its retests
 * @param {import('./dom.js').Child[]} more paragraphs
 */
export function suspectNotice(suspect, sweepId, ...more) {
  const {detail, error, retests: [retest]} = suspect.evidence;
  const made = notice(suspect.scope === 'undecided' ? 'unsure' : 'bad', suspectTitle(suspect),
    [`${detail} `, sweepId && retest && el('a', {href: linkHref(sweepId, retest)}, 'See a retest')],
    error && advice(error.hint), ...more);
  made.removeAttribute('role');
  made.append(suspectPlaces(suspect, true));
  return made;
}

/** @param {Sweep} sweep */
function noSuspectsNotice(sweep) {
  const {verdict, summary, checks, request} = sweep;
  if (verdict === 'pass') {
    return notice('good', 'No suspects',
      `Every link ${request.failed_links_of ? 'that was repeated ' : ''}passed.`);
  }
  const missed = checks.filter((check) => check.verdict === 'fail').map((check) =>
    check.detail ?? `${railName(check)} missed ${check.name}: ${format.percent(check.measured)}, ` +
      `with a limit of ${format.percent(check.limit)}.`);
  return verdict === 'fail' && notice('bad', 'An expectation was missed', ...missed,
    Boolean(summary?.failed) &&
      `${format.plural(summary?.failed ?? 0, 'link')} failed, and no one part is named for it.`);
}

/** @param {HTMLElement[]} notices */
export function suspectList(notices) {
  const rest = notices.splice(OPEN_SUSPECTS);
  return el('section', {class: 'stack suspects', 'aria-label': 'Suspects'}, notices,
    rest.length > 0 && folded(format.plural(rest.length, 'more suspect'), stack(rest)));
}

/** @param {Sweep} sweep */
export const suspectsSection = (sweep) => (sweep.suspects.length ?
  suspectList(sweep.suspects.map((suspect) => suspectNotice(suspect, sweep.id))) :
  noSuspectsNotice(sweep));

/** @param {Sweep} sweep @param {Summary} summary */
export const summaryTiles = (sweep, summary) => tiles(
  tile('Suspects', format.count(summary.suspects),
    `after ${format.plural(summary.retests, 'retest')}`),
  tile(isJudged(sweep) ? 'Links that passed' : `Links ${UNJUDGED}`,
    `${format.count(summary.passed)} of ${format.count(summary.links)}`,
    `${format.count(summary.failed)} failed, ${format.count(summary.inconclusive)} inconclusive`),
  tile('Hosts', format.count(summary.hosts),
    summary.hosts_lost ? `${format.count(summary.hosts_lost)} lost` : 'all answered'),
  tile('Time', format.seconds(summary.duration_s), `in ${format.plural(summary.rounds, 'round')}`));

/** @param {Sweep} sweep @param {Summary} summary */
export function railsCard(sweep, {rails}) {
  const unit = sweepUnit(sweep);
  return rails.length > 0 && card('Rails', table(rails, [
    ['Rail', railName],
    [isJudged(sweep) ? 'Passed' : 'Not judged', (rail) => format.count(rail.passed), 'number'],
    ['Failed', (rail) => format.count(rail.failed), 'number'],
    ['Inconclusive', (rail) => format.count(rail.inconclusive), 'number'],
    ['Lowest', (rail) => unit(rail.min), 'number'],
    ['Median', (rail) => unit(rail.median), 'number'],
    ['Highest', (rail) => unit(rail.max), 'number'],
    ['Of link rate', (rail) => format.percent(rail.link_ratio ?? null), 'number'],
  ]));
}

/** @param {Sweep} sweep */
export function baselineCard(sweep) {
  const checks = sweep.checks.filter(({name}) => name === 'max_drop_ratio');
  return checks.length > 0 && card('Against the baseline', table(checks, [
    ['Rail', railName],
    ['Verdict', verdictBadge],
    ['Baseline', (check) => sweepUnit(sweep)(check.baseline), 'number'],
    ['Median', (check) => sweepUnit(sweep)(check.median), 'number'],
    ['Drop', (check) => format.percent(check.measured), 'number'],
    ['Limit', (check) => format.percent(check.limit), 'number'],
  ]));
}

/** @param {Summary} summary */
export const incastCard = ({incast}) => incast && card('At the target', table(incast, [
  ['Port', ({target}) => endpointName(target)],
  ['Round', ({round}) => format.count(round), 'number'],
  ['Total', (each) => format.rate(each.total_bits_per_s), 'number'],
  ['Slowest', (each) => format.rate(each.min_bits_per_s), 'number'],
  ['Fairness', ({fairness}) => fairness.toFixed(3), 'number'],
]));

/** @param {Summary} summary */
export function leavesCard({leaves}) {
  if (!leaves?.length) return null;
  /** @param {typeof leaves} some */
  const leafTable = (some) => table(some, [
    ['Leaf', (leaf) => el('b', {}, leaf.switch)],
    ['Rail', ({rail}) => rail ?? format.NONE],
    ['Ports loaded', (leaf) => `${leaf.loaded_ports} of ${leaf.ports}`, 'number'],
    ['Within the leaf', (leaf) => format.rate(leaf.within_bits_per_s), 'number'],
    ['Out', (leaf) => format.rate(leaf.out_bits_per_s), 'number'],
    ['In', (leaf) => format.rate(leaf.in_bits_per_s), 'number'],
    ['Oversubscription', ({oversubscription: ratio}) =>
      (ratio === null ? format.NONE : `${ratio.toFixed(2)}:1`), 'number'],
  ]);
  const worstFirst = [...leaves].sort(
    (a, b) => (b.oversubscription ?? 0) - (a.oversubscription ?? 0));
  const rest = worstFirst.splice(OPEN_LEAVES);
  return card('Leaves under full load', muted('The most oversubscribed come first.'),
    leafTable(worstFirst), rest.length > 0 &&
      el('details', {}, el('summary', {}, `${format.count(rest.length)} more`), leafTable(rest)));
}

/** @param {Pick<Sweep, 'hosts'>} job */
export function lostHostsCard({hosts}) {
  const lost = hosts.flatMap(({host, error}) => (error ? [{host, ...error}] : []));
  return lost.length > 0 && card('Lost hosts', table(lost, [
    ['Host', ({host}) => el('b', {}, host)],
    ['Cause', ({detail}) => detail, 'prose'],
    ['What to do', ({hint}) => hint, 'prose'],
  ]));
}

/** @param {NonNullable<Sweep['plan']>} plan */
export const planSection = (plan) => [
  tiles(tile('Would take', format.seconds(plan.estimated_s), 'an estimate, without retests'),
    tile('Rounds', format.count(plan.rounds), format.plural(plan.tests, 'test')),
    tile('Links', format.count(plan.links), 'one for each direction')),
  card('First rounds', table([...plan.pairings.entries()], [
    ['Round', ([index]) => format.count(index + 1)],
    ['Pairs', ([, pairs]) => pairs.map((pair) => el('span', {class: 'chip'}, pair.join(' – '))),
      'prose'],
  ])),
];
