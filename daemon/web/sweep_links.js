// A sweep's links as a table: the heat maps' figures, for reading and for searching.
import {queryText} from './address.js';
import {get, pathOf} from './api.js';
import {el} from './dom.js';
import {filterForm} from './fields.js';
import * as format from './format.js';
import {pagedList} from './paged_list.js';
import {UNJUDGED, endpointName, isJudged, linkHref} from './sweep_terms.js';
import {badge, card, empty, muted, table, verdictBadge} from './widgets.js';

/** @typedef {import('./types.js').Link} Link */
/** @typedef {import('./types.js').Sweep} Sweep */

const PAGE_SIZE = '25';
const MOST_LABELS = 4;

/** @param {Link} link */
export const linkFigure = (link) =>
  (link.bits_per_s === null ? format.nanoseconds(link.p50_ns) : format.rate(link.bits_per_s));

/** @param {Sweep} sweep @param {Link} link */
export const linkBadge = (sweep, link) =>
  (link.verdict === 'pass' && !isJudged(sweep) ? badge('plain', UNJUDGED) : verdictBadge(link));

/** @param {Link} link */
const failedLabels = ({flow_labels: all, failed_flow_labels: failed}) => failed?.length &&
  `failed on flow label ${format.names(failed, MOST_LABELS)} of ${all?.length} tried`;

/** @param {Sweep} sweep @param {Link[]} links */
export const linkTable = (sweep, links) => table(links, [
  ['Link', (link) => el('a', {href: linkHref(sweep.id, link)},
    `${endpointName(link.from)} → ${endpointName(link.to)}`)],
  ['Rail', ({from, to}) => (from.rail === to.rail ? from.rail : `${from.rail} → ${to.rail}`)],
  ['Verdict', (link) => linkBadge(sweep, link)],
  ['Notes', (link) => [link.reason && format.words(link.reason), link.retest && 'retest',
    link.late && 'started late', failedLabels(link)].filter(Boolean).join(', '), 'prose'],
  Boolean(sweep.request.test?.load) &&
    ['Idle', (link) => format.nanoseconds(link.idle_p50_ns), 'number'],
  [sweep.request.test?.load ? 'Loaded' : 'Figure', linkFigure, 'number'],
  ['Round', (link) => format.count(link.round), 'number'],
]);

/**
 * @param {import('./types.js').Visit} visit
 * @param {Sweep} sweep
 */
export async function linksCard({query, signal}, sweep) {
  const list = pagedList('links');
  /** @param {Record<string, string>} filters */
  const load = (filters) => list.load(
    (cursor) => get(
      `${pathOf('sweeps', sweep.id)}/links${queryText({...filters, cursor, limit: PAGE_SIZE})}`,
      signal),
    (links) => linkTable(sweep, links),
    empty('No link matches', sweep.dropped ? 'The history no longer has every link of this sweep.' :
      'A host is named as the sweep\'s request spelled it.'));
  const filters = filterForm([
    {name: 'host', example: `e.g. ${sweep.hosts[0]?.host}`},
    {name: 'rail', choices: sweep.rails},
    {name: 'verdict', choices: ['pass', 'fail', 'inconclusive']},
  ], query, load);
  await load(filters.values());
  return card('Links', sweep.dropped && muted(sweep.dropped.includes('unpassed_links') ?
    'The history has dropped links of every verdict.' :
    'The history has dropped the links that passed.'), filters.element, list.element);
}
