// How every page speaks of a sweep.
import {href} from './address.js';
import * as format from './format.js';

/** @typedef {import('./types.js').Sweep} Sweep */

const MOST_TITLE_LENGTH = 48;

/** @param {string} noun @param {Sweep | import('./types.js').Acceptance} job */
export function hostsTitle(noun, {request, hosts, summary}) {
  if (typeof request.hosts === 'string' && request.hosts.length <= MOST_TITLE_LENGTH) {
    return `${noun} of ${request.hosts}`;
  }
  const count = summary?.hosts ?? hosts?.length;
  return count ? `${noun} of ${format.plural(count, 'host')}` : noun;
}

/** @param {Sweep} sweep */
export const sweepTitle = (sweep) => hostsTitle('Sweep', sweep);

/** @param {Sweep} sweep */
export const kindOf = ({request}) => String(request.test?.kind ?? 'bandwidth').toLowerCase();

/** @param {Sweep} sweep */
export const sweepMethod = (sweep) =>
  [kindOf(sweep) + (sweep.request.test?.load ? ' under load' : ''),
    format.words(sweep.request.pattern ?? ''), sweep.request.dry_run && 'plan only',
    sweep.request.failed_links_of && 'repeat of failures', sweep.request.resume && 'resumed']
    .filter(Boolean).join(' · ');

/** @param {Sweep['request']} request */
export const isCollective = ({pattern}) =>
  ['all_reduce', 'all_gather', 'all_to_all'].includes(pattern);

/** @param {{state: string}} job */
export const hasEnded = ({state}) => ['completed', 'failed', 'cancelled'].includes(state);

/**
 * Links are held against one another only at the end, so until then a slow one has not failed yet.
 * @param {Sweep} sweep
 */
export const isJudged = (sweep) =>
  hasEnded(sweep) && Boolean(sweep.summary) &&
  !sweep.warnings.some(({code}) => code === 'not_compared');

/** What stands for "pass" until then. */
export const UNJUDGED = 'measured, not judged';

/** @param {Sweep} sweep */
export const sweepUnit = (sweep) =>
  (kindOf(sweep) === 'bandwidth' ? format.rate : format.nanoseconds);

/** @param {import('./types.js').RailPair} pair */
export const railName = ({rail, to_rail: other}) =>
  (rail === other ? `Rail ${rail}` : `Rail ${rail} → ${other}`);

/** @param {import('./types.js').Endpoint} end */
export const endpointName = (end) => (end.device ? `${end.host} ${format.port(end)}` :
  `${end.host}${end.rail === null ? '' : ` (rail ${end.rail})`}`);

/**
 * @param {string} id the sweep's
 * @param {import('./types.js').Link} link
 */
export const linkHref = (id, link) => href('link', id, {
  from: link.from.host, to: link.to.host, rail: link.from.rail, to_rail: link.to.rail,
  index: String(link.index),
});
