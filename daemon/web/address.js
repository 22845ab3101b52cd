// Addresses: #/PAGE/ID?QUERY. All that a page shows follows from its address, so it can be shared.

/** @typedef {Record<string, string | null | undefined>} Parameters */

/** @param {Parameters} parameters those that are empty are left out */
export function queryText(parameters) {
  const given = /** @type {string[][]} */ (Object.entries(parameters).filter(([, value]) => value));
  return given.length ? `?${new URLSearchParams(given)}` : '';
}

/**
 * @param {string} page
 * @param {string} [id]
 * @param {Parameters} [parameters]
 */
export function href(page, id = '', parameters = {}) {
  return `#/${page}${id && '/'}${encodeURIComponent(id)}${queryText(parameters)}`;
}

export function currentAddress() {
  const [, page, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return {page: page || 'fleet', id: decodeURIComponent(id), query: new URLSearchParams(query)};
}

/**
 * Notes a change within the page in its address, without loading the page again.
 * @param {Parameters} changes
 */
export function remember(changes) {
  const {page, id, query} = currentAddress();
  history.replaceState(history.state, '',
    href(page, id, {...Object.fromEntries(query), ...changes}));
}

/** @type {Map<string, string>} */
const lastSeen = new Map();

/** @param {string} url of a page that the reader has left */
export function noteLeft(url) {
  const {hash} = new URL(url);
  lastSeen.set(hash.split('?')[0], hash);
}

/**
 * A page's address as the reader last left it, with its filters and its place.
 * @param {string} page
 * @param {string} id
 */
export const backTo = (page, id) => lastSeen.get(href(page, id)) ?? href(page, id);
