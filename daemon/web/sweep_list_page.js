// The sweeps that this host has run.
import {href} from './address.js';
import {el} from './dom.js';
import * as format from './format.js';
import {FILTERS} from './history_page.js';
import {showJobList} from './job_list.js';
import {sweepMethod, sweepTitle} from './sweep_terms.js';
import {chips, muted, table, verdictBadge} from './widgets.js';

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
export const sweepListPage = (visit) => showJobList(visit, {
  noun: 'sweep',
  purpose: 'A sweep tests a whole fleet and names the parts at fault.',
  filters: FILTERS,
  draw: sweepTable,
});
