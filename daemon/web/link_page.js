// One link of a sweep, and the test behind it, which the daemon fetches from a host that ran it.
import {href, queryText} from './address.js';
import {get, pathOf} from './api.js';
import {el, fill} from './dom.js';
import {linkTable} from './sweep_links.js';
import {endpointName} from './sweep_terms.js';
import {testResult} from './test_page.js';
import {card, empty, heading, muted, notice, row, stack} from './widgets.js';

/** @typedef {import('./types.js').Link} Link */

const MOST_ROWS = 10;

/**
 * Every measurement between the two ports, and the one to show: that which the address names,
 * else that which the heat map shows.
 * @param {import('./types.js').Visit} visit
 */
async function findLinks({id, query, signal}) {
  const ends = Object.fromEntries(
    ['from', 'to', 'rail', 'to_rail'].map((name) => [name, query.get(name)]));
  /** @param {Record<string, string>} more @returns {Promise<Link[]>} */
  const ask = async (more) =>
    (await get(`${pathOf('sweeps', id)}/links${queryText({...ends, ...more})}`, signal)).links;
  const index = query.get('index');
  const [all, likely] = await Promise.all(
    [ask({limit: '10000'}), ask(index ? {cursor: index, limit: '1'} : {verdict: 'fail'})]);
  const counted = all.filter((link) => !link.retest).reverse();
  const chosen = likely.find((link) => index || !link.retest) ??
    counted.find((link) => link.verdict === 'pass') ?? counted[0];
  return {chosen, others: all.filter((link) => link.index !== chosen?.index)};
}

/** @param {import('./types.js').Visit} visit */
export async function linkPage(visit) {
  const {root, id, query, signal} = visit;
  const back = row(el('a', {href: href('sweeps', id)}, '← The sweep'));
  const {chosen, others} = await findLinks(visit);
  if (!chosen) {
    fill(root, back, heading('No such link'), empty('Not tested', 'The sweep has no such link.'));
    return;
  }
  const test = stack(muted('Fetching the test…'));
  const name = `${endpointName(chosen.from)} → ${endpointName(chosen.to)}`;
  fill(root, back, card('As the sweep judged this link', linkTable(id, [chosen])), test,
    others.length > 0 &&
      card('Other measurements of this link', linkTable(id, others.slice(-MOST_ROWS))));
  await get(`${pathOf('sweeps', id)}/test?link=${chosen.index}`, signal).then(
    (found) => fill(test, testResult(found, query)),
    (error) => signal.aborted ||
      fill(test, heading(name), notice('unsure', 'Its test cannot be shown', error.message)));
}
