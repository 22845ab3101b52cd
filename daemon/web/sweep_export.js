// A sweep as one JSON file, with all its links where its document holds only the first.
import {queryText} from './address.js';
import {get, pathOf} from './api.js';

const PAGE_SIZE = '10000';

/**
 * The file in parts, since one string would not hold a large fleet's links.
 * @param {import('./types.js').Sweep} sweep
 * @param {AbortSignal} signal
 */
export async function sweepFile(sweep, signal) {
  /** @type {BlobPart[]} */
  const parts = [];
  const dropped = new Set(sweep.dropped);
  /** @param {object[]} links */
  const add = (links) => links.length && parts.push(new Blob([parts.length ? ',' : '',
    links.map((link) => `\n    ${JSON.stringify(link)}`).join(',')]));
  add(sweep.links);
  for (let cursor = sweep.next_cursor; cursor;) {
    const page = await get(
      `${pathOf('sweeps', sweep.id)}/links${queryText({cursor, limit: PAGE_SIZE})}`, signal);
    add(page.links);
    for (const what of page.dropped ?? []) dropped.add(what);
    cursor = page.next_cursor;
  }
  const rest = {...sweep, links: undefined, next_cursor: null,
    dropped: dropped.size ? [...dropped] : undefined};
  return [JSON.stringify(rest, null, 2).replace(/\n}$/, ',\n  "links": ['), ...parts, '\n  ]\n}\n'];
}
