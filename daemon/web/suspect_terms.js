// How every page speaks of a suspect, whether a sweep or the mesh named it.
import {el} from './dom.js';
import * as format from './format.js';
import {endpointName} from './sweep_terms.js';
import {facts} from './widgets.js';

/** @typedef {import('./types.js').Suspect} Suspect */

/** More would push the rest of a page out of sight. */
export const OPEN_SUSPECTS = 4;
const MOST_TITLE_NAMES = 2;
const MOST_GROUP_NAMES = 16;
/** @type {Record<string, string>} */
const WAYS = {send: 'sending', receive: 'receiving', both: 'both ways'};

/**
 * Such a fault lies between leaves, and its endpoints only stand for the ports that met it.
 * @param {Suspect} suspect
 */
export const isInFabric = ({scope}) => ['switch', 'uplink', 'group'].includes(scope);

/** @param {string | null} name @param {string | null} port */
const switchPort = (name, port) =>
  `${name ?? 'an unknown switch'}${port && port !== name ? ` port ${port}` : ''}`;

/** @param {Suspect} suspect one that answers no trace has no name, but only neighbours */
const switchName = ({switches = [], uplinks = []}) => `Switch ${switches.join(' or ') ||
  `next to ${format.names(uplinks.map(({from, to}) => from ?? to ?? ''), MOST_TITLE_NAMES)}`}`;

/** @param {Suspect} suspect */
function uplinkName({uplinks = [], switches = [], direction}) {
  if (!uplinks.length) return `Uplinks of ${switches.join(', ')}`;
  const arrow = direction === 'both' ? '⇄' : '→';
  const names = uplinks.slice(0, MOST_TITLE_NAMES).map((each) =>
    `${switchPort(each.from, each.from_port)} ${arrow} ${switchPort(each.to, each.to_port)}`);
  if (uplinks.length > MOST_TITLE_NAMES) names.push(`${uplinks.length - MOST_TITLE_NAMES} more`);
  return `Uplink ${names.join(' or ')}`;
}

/** @param {Suspect} suspect */
function suspectName(suspect) {
  const {scope, endpoints, direction, group} = suspect;
  if (scope === 'host') return `Host ${endpoints[0].host}`;
  if (scope === 'rail') return `Rail ${endpoints[0].rail}`;
  if (scope === 'switch') return switchName(suspect);
  if (scope === 'uplink') return uplinkName(suspect);
  const arrow = {send: ' → ', receive: ' ← '}[direction] ?? ' ⇄ ';
  if (group) {
    return `Group ${[group.from, group.to].map(
      (hosts) => format.names(hosts, MOST_TITLE_NAMES)).join(arrow)}`;
  }
  const names = endpoints.map(endpointName);
  if (scope === 'cabling') return `Cabling of ${names.join(' and ')}`;
  if (scope === 'path') return `Path ${names.join(arrow)}`;
  return scope === 'port' ? `Port ${names.join(', ')}` : `Undecided: ${names.join(' or ')}`;
}

/** @param {Suspect} suspect an arrow in its name says the direction, and a cable has none */
const needsWay = ({scope, uplinks}) => !['cabling', 'group'].includes(scope) && !uplinks?.length;

/** @param {Suspect} suspect */
export const suspectTitle = (suspect) => [suspectName(suspect),
  needsWay(suspect) && WAYS[suspect.direction], format.words(suspect.reason),
].filter(Boolean).join(' · ');

/** @param {import('./types.js').Socket} socket */
const socketName = (socket) => [socket.switch && switchPort(socket.switch, socket.port),
  socket.rail && `rail ${socket.rail}`].filter(Boolean).join(', ');

/**
 * Where to go and look: a cable's two places, a group's hosts, a port's leaf.
 * @param {Suspect} suspect
 * @param {boolean} withPair that met a fault in the fabric; the mesh's evidence names it itself
 */
export function suspectPlaces(suspect, withPair = false) {
  const {cabling, group, endpoints, switches = []} = suspect;
  const inFabric = isInFabric(suspect);
  const pairs = [
    cabling && [`${endpointName(endpoints[0])} is on`, socketName(cabling.found)],
    cabling && ['It belongs on', socketName(cabling.expected)],
    cabling?.swapped_with && ['Swapped with', endpointName({rail: null, ...cabling.swapped_with})],
    group && ['From', format.names(group.from, MOST_GROUP_NAMES)],
    group && ['To', format.names(group.to, MOST_GROUP_NAMES)],
    inFabric && withPair && ['Met by these ports, which are not at fault',
      endpoints.map(endpointName).join(' and ')],
    !inFabric && !cabling && ['Plugged into', format.names(switches, MOST_GROUP_NAMES)],
  ].filter((pair) => pair && pair[1]);
  return pairs.length ?
    el('div', {class: 'places'}, facts(/** @type {[string, string][]} */ (pairs))) : '';
}
