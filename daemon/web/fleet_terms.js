// How every page speaks of the fleet and its mesh.
import {href} from './address.js';
import {badge} from './widgets.js';

/** @typedef {import('./types.js').Status} Status */

/** @type {Record<Status, import('./widgets.js').Tone>} worst first */
export const TONES = {critical: 'bad', warning: 'unsure', unknown: 'unknown', ok: 'good'};
export const STATUSES = /** @type {Status[]} */ (Object.keys(TONES));

/** @param {Status} status */
export const statusBadge = (status) => badge(TONES[status], status);

/** @param {{host: string | null, device: string | null, port: number | null}} end */
export const portHref = ({host, device, port}) =>
  href('port', '', {host, device, port: String(port)});

/**
 * An address of another host's dashboard. Like the daemon, it takes a name without a port to be on
 * this daemon's port.
 * @param {string} host as in [fleet] hosts
 * @param {string} address within that dashboard
 */
export function hrefOn(host, address) {
  const port = /:\d+$/.test(host) ? '' : `:${location.port || 14791}`;
  return `${location.protocol}//${host}${port}/${address}`;
}
