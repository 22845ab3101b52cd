// The sweeps that this host has run.
import {href, queryText} from './address.js';
import {get} from './api.js';
import {el, fill} from './dom.js';
import {filterForm} from './fields.js';
import * as format from './format.js';
import {FILTERS} from './history_page.js';
import {pagedList} from './paged_list.js';
import {sweepMethod, sweepTitle} from './sweep_terms.js';
import {buttonLink, chips, empty, heading, muted, table, verdictBadge} from './widgets.js';

/** @param {import('./types.js').Sweep[]} sweeps */
const sweepTable = (sweeps) => table(sweeps, [
  ['Sweep', (sweep) => el('a', {href: href('sweeps', sweep.id)}, sweepTitle(sweep))],
  ['Verdict', verdictBadge],
  ['Test', sweepMethod],
  ['Links', ({summary}) => format.count(summary?.links), 'number'],
  ['Failed', ({summary}) => format.count(summary?.failed), 'number'],
  ['Suspects', ({summary}) => format.count(summary?.suspects), 'number'],
  ['Notes', ({error, request}) => [
    error && el('span', {class: 'chip bad'}, error.code), ...chips(request.test?.labels)], 'prose'],
  ['Started', (sweep) => muted(format.time(sweep.created_at)), 'number'],
]);

/** @param {import('./types.js').Visit} visit */
export async function sweepListPage({root, query, signal}) {
  const list = pagedList('sweeps');
  /** @param {Record<string, string>} filters */
  const load = (filters) => list.load(
    (cursor) => get(`v1/sweeps${queryText({...filters, cursor})}`, signal),
    sweepTable,
    queryText(filters) ? empty('No sweep matches', 'Try fewer filters.') :
      empty('No sweeps yet', 'A sweep tests a whole fleet and names the parts at fault.'));
  const filters = filterForm(FILTERS, query, load);
  await load(filters.values());
  fill(root,
    heading('Sweeps', {
      about: 'Those that this host ran, newest first',
      actions: buttonLink('New sweep', '#/new-sweep', true),
    }),
    el('div', {class: 'card'}, filters.element), el('div', {class: 'card'}, list.element));
}
