// A sweep as one JSON or CSV file, with all its links where its document holds only the first.
// A file comes in parts, since one string would not hold a large fleet's links.
import {queryText} from './address.js';
import {get, pathOf} from './api.js';

/** @typedef {import('./types.js').Sweep} Sweep */

const PAGE_SIZE = '10000';
const EXACT_DIGITS = 15;

/** Those of the client's CSV, in client/sweep_export.c. */
const COLUMNS = [
  'from.host', 'from.device', 'from.port', 'from.rail', 'to.host', 'to.device', 'to.port',
  'to.rail', 'round', 'retest', 'late', 'bits_per_s', 'p50_ns', 'p99_ns', 'loss_ratio', 'verdict',
  'reason', 'test_id', 'flow_labels', 'failed_flow_labels', 'from.switch', 'to.switch',
  'measured_at', 'link_bits_per_s', 'from_counters.loss', 'from_counters.damage',
  'from_counters.flaps', 'to_counters.loss', 'to_counters.damage', 'to_counters.flaps',
  'idle_p50_ns', 'idle_p99_ns', 'load_bits_per_s',
].map((path) => path.split('.'));

/**
 * Gives the text of each page of links, and what the history has dropped.
 * @param {Sweep} sweep
 * @param {AbortSignal} signal
 * @param {(links: object[], first: boolean) => string} write
 */
async function writePages(sweep, signal, write) {
  /** @type {BlobPart[]} */
  const parts = [];
  const dropped = new Set(sweep.dropped);
  /** @param {object[]} links */
  const add = (links) => links.length && parts.push(new Blob([write(links, !parts.length)]));
  add(sweep.links);
  // A sweep that a crash cut short has links, but none in its document.
  for (let cursor = sweep.summary ? sweep.next_cursor : '0'; cursor;) {
    const page = await get(
      `${pathOf('sweeps', sweep.id)}/links${queryText({cursor, limit: PAGE_SIZE})}`, signal);
    add(page.links);
    for (const what of page.dropped ?? []) dropped.add(what);
    cursor = page.next_cursor;
  }
  return {parts, dropped};
}

/** @param {Sweep} sweep @param {AbortSignal} signal */
export async function sweepFile(sweep, signal) {
  const {parts, dropped} = await writePages(sweep, signal, (links, first) =>
    (first ? '' : ',') + links.map((link) => `\n    ${JSON.stringify(link)}`).join(','));
  const rest = {...sweep, links: undefined, next_cursor: null,
    dropped: dropped.size ? [...dropped] : undefined};
  return [JSON.stringify(rest, null, 2).replace(/\n}$/, ',\n  "links": ['), ...parts, '\n  ]\n}\n'];
}

/**
 * Whether a spreadsheet would run it as a formula, or turn it into another number or a date.
 * @param {string} text
 */
function wouldBeChanged(text) {
  if (/^[=+\-@\t\r\n ']/.test(text)) return true;
  if (/^\d+$/.test(text)) return text.length > EXACT_DIGITS || /^0./.test(text);
  return /^[\deE+\-./:]+$/.test(text) && !/\..*\./.test(text);
}

/** @param {any} value */
function cell(value) {
  // With spaces between, since a spreadsheet may read "1,234" as one number.
  if (Array.isArray(value)) return value.join(' ');
  if (typeof value !== 'string') return String(value ?? '');
  const plain = value.replaceAll('"', '""').replace(/[^ -\uffff]/g, '?');
  return `"${wouldBeChanged(value) ? '\'' : ''}${plain}"`;
}

/** @param {any} link */
const line = (link) =>
  `${COLUMNS.map(([name, member]) => cell(member ? link[name]?.[member] : link[name])).join()}\n`;

/** @param {Sweep} sweep @param {AbortSignal} signal */
export async function sweepCsv(sweep, signal) {
  const {parts} = await writePages(sweep, signal, (links) => links.map(line).join(''));
  return [`${COLUMNS.map((path) => path.join('_')).join()}\n`, ...parts];
}
