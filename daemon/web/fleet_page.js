// The front page: the fleet as its mesh sees it now.
import {get} from './api.js';
import {fill, refill} from './dom.js';
import {follow} from './events.js';
import {fabricCard} from './fabric_drawing.js';
import {FleetGrid} from './fleet_grid.js';
import {historySection} from './fleet_history.js';
import {SuspectList} from './fleet_suspects.js';
import {STATUSES, statusBadge} from './fleet_terms.js';
import * as format from './format.js';
import {
  badge, buttonLink, card, empty, heading, notice, problemNotice, row, stack,
} from './widgets.js';

/** @typedef {import('./types.js').Fleet} Fleet */

// The daemon sends a state every 10 s, or at the next gathering, which is rarer in a large fleet.
const OVERDUE_MS = 15000;
const OVERDUE_MS_FOR_EACH_HOST = 4;
// Reading the history asks every host.
const HISTORY_MS = 25000;

/** @param {Fleet} fleet @param {boolean} stale */
function fleetHeading({status, hosts, suspects, host, gathered_at: time}, stale) {
  const counts = STATUSES.flatMap((each) => {
    const count = hosts.filter((one) => one.status === each).length;
    return count ? [`${format.count(count)} ${each}`] : [];
  });
  return heading('Fleet', {
    status: stale ? badge('unknown', 'stale') : statusBadge(status),
    about: hosts.length > 0 && `${format.plural(suspects.length, 'suspect')} · ` +
      `${format.plural(hosts.length, 'host')}: ${counts.join(', ')} · ` +
      `gathered by ${host} on ${format.time(time)}`,
    actions: hosts.length > 0 && buttonLink('New sweep', '#/new-sweep'),
  });
}

/** @param {Fleet} fleet */
function summary({status, detail, hosts, suspects}) {
  if (!hosts.length) {
    return empty('No fleet to watch', detail ?? '', row(buttonLink('New test', '#/new-test', true),
      buttonLink('New sweep', '#/new-sweep'), buttonLink('This host', '#/host')));
  }
  if (suspects.length) return null;
  return status === 'ok' ? notice('good', 'No suspects', detail) :
    notice('unknown', 'No suspects, but not all is known', detail);
}

/**
 * Follows the fleet only while the tab is in sight. A browser has six connections to a host, which
 * forgotten tabs would use up, and every stream has the daemon ask the whole fleet.
 * @param {AbortSignal} signal
 * @param {(name: string, data: any) => void} onEvent also gets `refused`, with the error
 */
function followInSight(signal, onEvent) {
  let stream = new AbortController();
  const begin = () => {
    stream.abort();
    if (document.hidden || signal.aborted) return;
    stream = new AbortController();
    follow('v1/fleet', stream.signal, onEvent).catch((error) => onEvent('refused', error));
  };
  document.addEventListener('visibilitychange', begin, {signal});
  signal.addEventListener('abort', begin);
  begin();
}

/** @param {import('./types.js').Visit} visit */
export async function fleetPage({root, query, signal}) {
  /** @type {Fleet} */
  let fleet = await get('v1/fleet', signal);
  const [top, trouble, words, fabric] = [stack(), stack(), stack(), stack()];
  const [suspects, grid] = [new SuspectList(signal), new FleetGrid(fleet, query)];
  const history = historySection(signal);
  const details = stack(card('Hosts by rails', grid.element), history.element);
  const view = stack(words, suspects.element, fabric, details);
  let overdue = 0;
  let historyRead = {at: -Infinity, key: ''};

  /** @param {Node} [why] the view is stale */
  const mark = (why) => {
    clearTimeout(overdue);
    if (signal.aborted) return;
    refill(top, fleetHeading(fleet, Boolean(why)));
    refill(trouble, why);
    view.classList.toggle('stale', Boolean(why));
  };
  /** @param {string} why */
  const markStale = (why) => mark(notice('unsure',
    `This view is stale: it is how the fleet was on ${format.time(fleet.gathered_at)}`, why));
  const refreshHistory = () => {
    const key = JSON.stringify([fleet.status, fleet.suspects.map(({id}) => id)]);
    if (key === historyRead.key && performance.now() - historyRead.at < HISTORY_MS) return;
    historyRead = {at: performance.now(), key};
    history.read();
  };
  const show = () => {
    mark();
    overdue = setTimeout(markStale, OVERDUE_MS + OVERDUE_MS_FOR_EACH_HOST * fleet.hosts.length,
      'Waiting for news from the daemon…');
    refill(words, summary(fleet));
    suspects.show(fleet.suspects);
    refill(fabric, fabricCard(fleet.topology, fleet.suspects));
    grid.show(fleet);
    details.hidden = !fleet.hosts.length;
    if (fleet.hosts.length) refreshHistory();
  };

  show();
  fill(root, top, trouble, view);
  followInSight(signal, (name, data) => {
    if (name === 'offline') markStale('There is no connection to the daemon. Trying again…');
    if (name === 'refused') mark(problemNotice(data));
    if (name !== 'state') return;
    fleet = data;
    show();
  });
}
