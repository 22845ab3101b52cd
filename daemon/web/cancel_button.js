// Cancelling a test or a sweep, for those who may.
import {get, post} from './api.js';
import {fill} from './dom.js';
import {muted, row, workButton} from './widgets.js';

/**
 * @param {string} text
 * @param {string} path of the test or sweep
 * @param {Element} report gets a failure
 * @param {AbortSignal} signal
 */
export function cancelButton(text, path, report, signal) {
  const slot = row(workButton(text, report, () => post(`${path}/cancel`)));
  // The page does not wait for this, since a hung device can hold up /v1/host.
  get('v1/host', signal).then(
    (host) => host.read_only && fill(slot, muted('The read-only token cannot cancel it')),
    () => null);
  return slot;
}
