// A page that lists a collection's sweeps or acceptances, with filters.
import {queryText} from './address.js';
import {get} from './api.js';
import {el, fill} from './dom.js';
import {filterForm} from './fields.js';
import {capital} from './format.js';
import {pagedList} from './paged_list.js';
import {buttonLink, empty, heading} from './widgets.js';

/**
 * @param {import('./types.js').Visit} visit
 * @param {{noun: string, purpose: string, filters: import('./fields.js').Filter[],
 *     draw: (jobs: any[]) => Node}} kind `purpose` is shown while there are none
 */
export async function showJobList({root, query, signal}, {noun, purpose, filters, draw}) {
  const list = pagedList(`${noun}s`);
  /** @param {Record<string, string>} values */
  const load = (values) => list.load(
    (cursor) => get(`v1/${noun}s${queryText({...values, cursor})}`, signal),
    draw,
    queryText(values) ? empty(`No ${noun} matches`, 'Try fewer filters.') :
      empty(`No ${noun}s yet`, purpose));
  const form = filterForm(filters, query, load);
  await load(form.values());
  fill(root,
    heading(capital(`${noun}s`), {
      about: 'Those that this host ran, newest first',
      actions: buttonLink(`New ${noun}`, `#/new-${noun}`, true),
    }),
    el('div', {class: 'card'}, form.element), el('div', {class: 'card'}, list.element));
}
