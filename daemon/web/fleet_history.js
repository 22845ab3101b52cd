// The fleet's last 24 hours: suspects that have ended, and the sweeps of every coordinator.
import {href} from './address.js';
import {get} from './api.js';
import {el, refill} from './dom.js';
import {hrefOn, portHref, statusBadge} from './fleet_terms.js';
import * as format from './format.js';
import {isInFabric, suspectTitle} from './suspect_terms.js';
import {sweepMethod, sweepTitle} from './sweep_terms.js';
import {card, muted, notice, stack, table, verdictBadge} from './widgets.js';

/** @typedef {import('./types.js').FleetHistory} FleetHistory */

const MOST_SUSPECTS = 50;
const MOST_NAMES = 8;
/** @type {Record<string, string>} */
const ENDINGS = {
  cleared: 'cleared', superseded: 'gave way to another suspect', unknown: 'no longer measured',
};

/** @param {FleetHistory} history */
function endedSuspects({suspects, truncated}) {
  const ended = suspects.filter(({until}) => until);
  const more = (truncated || ended.length > MOST_SUSPECTS) &&
    muted('There were more; rdmabench fleet --since lists those of any time.');
  if (!ended.length) return more || muted('None has ended in the last 24 hours.');
  return [table(ended.slice(0, MOST_SUSPECTS), [
    ['Suspect', (each) => [
      isInFabric(each) ? suspectTitle(each) :
        el('a', {href: portHref(each.endpoints[0])}, suspectTitle(each)),
      el('div', {class: 'muted'}, each.evidence.detail)], 'prose'],
    ['Severity', ({severity}) => statusBadge(severity)],
    ['Since', ({since}) => format.time(since)],
    ['Lasted', ({since, until}) =>
      format.seconds(Math.round((Date.parse(until ?? '') - Date.parse(since)) / 1000)), 'number'],
    ['End', ({ended: how}) => ENDINGS[how ?? 'unknown']],
  ]), more];
}

/** @param {FleetHistory} history @param {string} own this host's name in [fleet] hosts */
function recentSweeps({sweeps}, own) {
  if (!sweeps.length) return muted('None in the last 24 hours.');
  /** @param {FleetHistory['sweeps'][0]} sweep */
  const address = ({id, coordinator}) =>
    (coordinator === own ? href('sweeps', id) : hrefOn(coordinator, href('sweeps', id)));
  return table(sweeps, [
    ['Sweep', (sweep) => el('a', {href: address(sweep)}, sweepTitle(sweep))],
    ['Verdict', verdictBadge],
    ['Test', sweepMethod],
    ['Run by', ({coordinator}) => (coordinator === own ? 'this host' : coordinator)],
    ['Failed links', ({summary}) => format.count(summary?.failed), 'number'],
    ['Suspects', ({summary}) => format.count(summary?.suspects), 'number'],
    ['Started', (sweep) => muted(format.time(sweep.created_at)), 'number'],
  ]);
}

/** @param {FleetHistory} history */
const holes = ({unanswered: hosts}) => hosts.length > 0 && notice('unknown',
  `The lists below lack ${format.plural(hosts.length, 'host')} that did not answer`,
  hosts.slice(0, MOST_NAMES).join(', ') + (hosts.length > MOST_NAMES ? ', …' : ''));

/** @param {AbortSignal} signal */
export function historySection(signal) {
  const [trouble, ended, sweeps] = [stack(), stack(muted('Loading…')), stack(muted('Loading…'))];
  let latest = {};
  return {
    element: stack(trouble, card('Earlier suspects', ended), card('Recent sweeps', sweeps)),
    async read() {
      const mine = (latest = {});
      try {
        const [history, mesh] =
          await Promise.all([get('v1/fleet/history', signal), get('v1/mesh', signal)]);
        if (latest !== mine) return;
        refill(trouble, holes(history));
        refill(ended, endedSuspects(history));
        refill(sweeps, recentSweeps(history, mesh.host));
      } catch (error) {
        if (latest !== mine) return;
        refill(trouble, notice('unsure', 'The lists below are not up to date',
          error instanceof Error ? error.message : String(error)));
      }
    },
  };
}
