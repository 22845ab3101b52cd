// How every page speaks of a test.
import * as format from './format.js';

/** @typedef {import('./types.js').Test} Test */
/** @typedef {import('./types.js').Flow} Flow */
/** @typedef {import('./types.js').Direction} Direction */

/** @param {Test} test */
export const localName = (test) => test.local?.host ?? 'this host';

/** @param {Test} test */
export const remoteName = (test) => test.remote?.host ?? String(test.request.peer);

/** @param {Test} test @returns {Direction[]} */
export const directions = ({request}) =>
  (request.direction === 'both' ? ['forward', 'reverse'] : [request.direction]);

/** @param {Test} test */
export function title(test) {
  const arrow = {forward: '→', reverse: '←'}[/** @type {Direction} */ (test.request.direction)];
  return `${localName(test)} ${arrow ?? '⇄'} ${remoteName(test)}`;
}

/** @param {Test} test @param {Direction} direction */
export function way(test, direction) {
  const [local, remote] = [localName(test), remoteName(test)];
  if (local === remote) return format.capital(direction);
  return direction === 'forward' ? `${local} → ${remote}` : `${remote} → ${local}`;
}

/** @param {Test} test @param {string} side */
export function sideName(test, side) {
  if (side === 'path') return 'the path';
  const name = side === 'local' ? localName(test) : remoteName(test);
  return localName(test) === remoteName(test) ? `${name} (${side})` : name;
}

/** @param {Test} test */
export const method = ({request}) =>
  `${request.kind}${request.load ? ' under load' : ''} · ` +
  `${request.verb} on ${String(request.transport).toUpperCase()}`;

/** @param {Test} test */
export const isBandwidth = (test) => test.request.kind === 'bandwidth';

/** @param {Test} test */
export const unitOf = (test) => (isBandwidth(test) ? format.rate : format.nanoseconds);

/**
 * A flow's main figure: its rate, or else its median latency.
 * @param {Test} test
 * @param {Flow | null | undefined} flow
 */
export const figure = (test, flow) =>
  (isBandwidth(test) ? flow?.bits_per_s ?? flow?.offered_bits_per_s : flow?.latency?.p50_ns) ??
  null;

/** @param {Test} test whether nothing shows that its payload arrived */
export const onlyOffers = (test) =>
  isBandwidth(test) && test.request.transport === 'uc' && test.request.verb === 'write';

/** @param {Test} test */
export function figureName(test) {
  if (!isBandwidth(test)) return 'Median latency';
  return onlyOffers(test) ? 'Offered rate' : 'Bandwidth';
}

/** @param {Test} test @param {Flow | null | undefined} flow */
export function figureText(test, flow) {
  const value = figure(test, flow);
  return unitOf(test)(value) + (value !== null && onlyOffers(test) ? ' offered' : '');
}
