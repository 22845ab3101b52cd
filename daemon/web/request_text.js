// A request as a form holds it: text under dotted paths, such as {"local.port": "1"}.
// The daemon is the judge of values, so text that fits no type is sent as it is.

/** @typedef {import('./types.js').Schema} Schema */

/**
 * Every field of a request's schema that takes a value, under its path.
 * @param {Schema} schema
 * @returns {[string, Schema][]}
 */
export function leaves(schema, prefix = '') {
  return Object.entries(schema.properties ?? {}).flatMap(([name, member]) =>
    (member.properties ? leaves(member, `${prefix}${name}.`) : [[prefix + name, member]]));
}

/** @param {Schema} schema @param {string} type */
export const takes = (schema, type) => [schema.type].flat().includes(type);

/** @param {string} text */
const split = (text) => text.split(',').map((item) => item.trim()).filter(Boolean);

/** @param {string} text a number only if that loses nothing, unlike with 007 */
const numberOrText = (text) =>
  (String(Number(text)) === text && Number.isFinite(Number(text)) ? Number(text) : text);

/** @param {string} item NAME=VALUE */
function pair(item) {
  const [name, ...value] = item.split('=');
  return [name.trim(), value.join('=').trim()];
}

/** @param {string} text @param {Schema} schema */
function parseValue(text, schema) {
  const numeric = takes(schema, 'integer') || takes(schema, 'number');
  if (/^[[{]/.test(text) && (!schema.type || takes(schema, 'array') || takes(schema, 'object'))) {
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  }
  if (takes(schema, 'object') && !takes(schema, 'string')) {
    return Object.fromEntries(split(text).map(pair));
  }
  if (takes(schema, 'boolean') && ['true', 'false'].includes(text)) return text === 'true';
  if (numeric && takes(schema, 'array') && text.includes(',') && !text.includes('-')) {
    return split(text).map(numberOrText);
  }
  return numeric ? numberOrText(text) : text;
}

/**
 * @param {Schema} schema
 * @param {Record<string, string>} texts
 */
export function toRequest(schema, texts) {
  /** @type {Record<string, any>} */
  const request = {};
  for (const [path, leaf] of leaves(schema).filter(([path]) => texts[path])) {
    const names = path.split('.');
    const parent = names.slice(0, -1).reduce(
      (object, name) => (object[name] = object[name] ?? {}), request);
    parent[names[names.length - 1]] = parseValue(texts[path], leaf);
  }
  return request;
}

/**
 * The reverse, leaving out what is empty.
 * @param {Schema} schema
 * @param {Record<string, any>} request
 * @returns {Record<string, string>}
 */
export function toTexts(schema, request) {
  return Object.fromEntries(leaves(schema).map(([path]) => {
    const value = path.split('.').reduce((object, name) => object?.[name], request) ?? '';
    return [path, typeof value === 'string' ? value : JSON.stringify(value)];
  }).filter(([, text]) => !['', '{}', '[]'].includes(text)));
}
