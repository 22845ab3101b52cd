// One link of a sweep, and the test behind it, which the daemon fetches from a host that ran it.
import {backTo, queryText} from './address.js';
import {get, pathOf} from './api.js';
import {el, fill} from './dom.js';
import * as format from './format.js';
import {linkBadge, linkFigure, linkTable} from './sweep_links.js';
import {endpointName, isJudged, sweepTitle, sweepUnit} from './sweep_terms.js';
import {testResult} from './test_page.js';
import {method} from './test_terms.js';
import {card, empty, heading, muted, notice, row, stack} from './widgets.js';

/** @typedef {import('./types.js').Link} Link */
/** @typedef {import('./types.js').Sweep} Sweep */

const MOST_ROWS = 10;

/**
 * Every measurement between the two ports, and the one to show: that which the address names,
 * else that which the heat map shows.
 * @param {import('./types.js').Visit} visit
 */
async function findLinks({id, query, signal}) {
  const ends = Object.fromEntries(
    ['from', 'to', 'rail', 'to_rail'].map((name) => [name, query.get(name)]));
  /** @type {string[]} */
  let dropped = [];
  /** @param {Record<string, string>} more @returns {Promise<Link[]>} */
  const ask = async (more) => {
    const page = await get(`${pathOf('sweeps', id)}/links${queryText({...ends, ...more})}`, signal);
    dropped = page.dropped ?? [];
    return page.links;
  };
  const index = query.get('index');
  const [all, likely] = await Promise.all(
    [ask({limit: '10000'}), ask(index ? {cursor: index, limit: '1'} : {verdict: 'fail'})]);
  const counted = all.filter((link) => !link.retest).reverse();
  const chosen = likely.find((link) => index || !link.retest) ??
    counted.find((link) => link.verdict === 'pass') ?? counted[0];
  return {chosen, others: all.filter((link) => link.index !== chosen?.index), dropped};
}

/**
 * Why the sweep's verdict on a link may not be its test's.
 * @param {Sweep} sweep
 * @param {Link} link
 */
function judgement(sweep, link) {
  if (link.verdict === 'pass') {
    return !isJudged(sweep) && notice('plain', 'Not judged',
      'Its test passed, but a link is held against the others only when the sweep ends.');
  }
  const rail = sweep.summary?.rails.find(
    (each) => each.rail === link.from.rail && each.to_rail === link.to.rail);
  const failed = link.verdict === 'fail';
  const title = `The sweep ${failed ? 'failed' : 'could not judge'} this link`;
  return notice(failed ? 'bad' : 'unsure', `${title} · ${format.words(link.reason ?? '')}`,
    link.reason === 'below_median' && Boolean(rail?.reference) &&
      `It measured ${linkFigure(link)}, beside ${sweepUnit(sweep)(rail?.reference)} for its rail.`);
}

/** @param {import('./types.js').Visit} visit */
export async function linkPage(visit) {
  const {root, id, query, signal} = visit;
  const back = row(el('a', {href: backTo('sweeps', id)}, '← The sweep'));
  // In this order, so that a sweep that ends in between leaves no early "pass" looking final.
  /** @type {Sweep} */
  const sweep = await get(pathOf('sweeps', id), signal);
  const {chosen, others, dropped} = await findLinks(visit);
  if (!chosen) {
    fill(root, back, heading(`${query.get('from')} → ${query.get('to')}`), dropped.length ?
      empty('No longer kept', dropped.includes('unpassed_links') ?
        'To make room, the history has dropped this sweep\'s links.' :
        'It did not fail. To make room, the history has dropped the links that passed.') :
      empty('Not tested', 'The sweep has no such link.'));
    return;
  }
  /** @param {import('./dom.js').Leaf[]} actions */
  const top = (actions) => [
    heading(`${endpointName(chosen.from)} → ${endpointName(chosen.to)}`,
      {status: linkBadge(sweep, chosen), about: sweepTitle(sweep), actions}),
    judgement(sweep, chosen),
    card('As the sweep judged this link', linkTable(sweep, [chosen])),
  ];
  const body = stack(top([]), muted('Fetching the test…'));
  fill(root, back, body, others.length > 0 &&
    card('Other measurements of this link', linkTable(sweep, others.slice(-MOST_ROWS))));
  await get(`${pathOf('sweeps', id)}/test?link=${chosen.index}`, signal).then(
    (test) => fill(body, testResult(test, query, (actions) => [...top(actions), el('h2', {},
      'Its test, by itself ', muted(`${method(test)} · ${format.time(test.created_at)}`))])),
    (error) => signal.aborted ||
      fill(body, top([]), notice('unsure', 'Its test cannot be shown', error.message)));
}
