// The history: filters, pages, and picking two tests to compare.
import {href, queryText} from './address.js';
import {get} from './api.js';
import {el, fill} from './dom.js';
import {filterForm} from './fields.js';
import {time} from './format.js';
import {pagedList} from './paged_list.js';
import {noTests, testTable} from './test_list.js';
import {title} from './test_terms.js';
import {button, buttonLink, empty, heading, muted} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */

/** @type {import('./fields.js').Filter[]} */
export const FILTERS = [
  {name: 'peer', example: 'e.g. node2'},
  {name: 'verdict', choices: ['pass', 'fail', 'inconclusive']},
  {name: 'state', choices: ['queued', 'connecting', 'running', 'completed', 'failed', 'cancelled']},
  {name: 'label', example: 'e.g. rack=r12'},
  {name: 'since', example: 'e.g. 2h'},
  {name: 'until', example: 'e.g. 10min'},
];

// Picks outlast a change of filters, so that any two tests can meet.
/** @type {Map<string, string>} each id with its time */
const picked = new Map();

/** Returns the page's buttons, and what makes a test's check box. */
function makePicker() {
  const actions = el('div', {class: 'row'});
  const update = () => {
    const [a, b] = [...picked.keys()].sort(
      (one, other) => String(picked.get(one)).localeCompare(String(picked.get(other))));
    const clear = button('Clear picks', () => {
      picked.clear();
      document.querySelectorAll('input').forEach((box) => (box.checked = false));
      update();
    });
    fill(actions, picked.size > 0 && clear, picked.size === 2 ?
      buttonLink('Compare', href('compare', '', {a, b}), true) :
      muted(`Pick two tests to compare them; ${picked.size} picked`));
  };
  /** @param {Test} test */
  const checkBox = (test) => el('input', {
    type: 'checkbox',
    checked: picked.has(test.id),
    'aria-label': `Pick ${title(test)} of ${time(test.created_at)}`,
    onchange() {
      if (!picked.delete(test.id)) picked.set(test.id, test.created_at);
      update();
    },
  });
  update();
  return {actions, checkBox};
}

/** @param {import('./types.js').Visit} visit */
export async function historyPage({root, query, signal}) {
  const {actions, checkBox} = makePicker();
  const list = pagedList('tests');
  /** @param {Record<string, string>} filters */
  const load = (filters) => list.load(
    (cursor) => get(`v1/tests${queryText({...filters, cursor})}`, signal),
    (tests) => testTable(tests, checkBox),
    queryText(filters) ? empty('No test matches', 'Try fewer filters.') : noTests());
  const filters = filterForm(FILTERS, query, load);
  await load(filters.values());
  fill(root,
    heading('History', {about: 'Tests that this host took part in, newest first', actions}),
    el('div', {class: 'card'}, filters.element), el('div', {class: 'card'}, list.element));
}
