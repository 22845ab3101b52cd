// A sweep's links as a table: the heat maps' figures, for reading and for searching.
import {queryText} from './address.js';
import {get, pathOf} from './api.js';
import {el} from './dom.js';
import {filterForm} from './fields.js';
import * as format from './format.js';
import {pagedList} from './paged_list.js';
import {endpointName, linkHref} from './sweep_terms.js';
import {card, empty, table, verdictBadge} from './widgets.js';

/** @typedef {import('./types.js').Link} Link */

const PAGE_SIZE = '25';

/** @param {Link} link */
export const linkFigure = (link) =>
  (link.bits_per_s === null ? format.nanoseconds(link.p50_ns) : format.rate(link.bits_per_s));

/** @param {string} id the sweep's @param {Link[]} links */
export const linkTable = (id, links) => table(links, [
  ['Link', (link) => el('a', {href: linkHref(id, link)},
    `${endpointName(link.from)} → ${endpointName(link.to)}`)],
  ['Rail', ({from, to}) => (from.rail === to.rail ? from.rail : `${from.rail} → ${to.rail}`)],
  ['Verdict', verdictBadge],
  ['Notes', (link) => [link.reason && format.words(link.reason), link.retest && 'retest',
    link.late && 'started late'].filter(Boolean).join(', '), 'prose'],
  ['Figure', linkFigure, 'number'],
  ['Round', (link) => format.count(link.round), 'number'],
]);

/**
 * @param {import('./types.js').Visit} visit
 * @param {import('./types.js').Sweep} sweep
 */
export async function linksCard({query, signal}, sweep) {
  const list = pagedList('links');
  /** @param {Record<string, string>} filters */
  const load = (filters) => list.load(
    (cursor) => get(
      `${pathOf('sweeps', sweep.id)}/links${queryText({...filters, cursor, limit: PAGE_SIZE})}`,
      signal),
    (links) => linkTable(sweep.id, links),
    empty('No link matches', 'A host is named as the sweep\'s request spelled it.'));
  const filters = filterForm([
    {name: 'host', example: `e.g. ${sweep.hosts[0]?.host}`},
    {name: 'rail', choices: sweep.rails},
    {name: 'verdict', choices: ['pass', 'fail', 'inconclusive']},
  ], query, load);
  await load(filters.values());
  return card('Links', filters.element, list.element);
}
