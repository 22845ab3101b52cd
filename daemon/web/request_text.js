// A request as a form holds it: text under dotted paths, such as {"local.port": "1"}.
// The daemon is the judge of values, so text that fits no type is sent as it is. So is a list with
// commas, where it can tell 1,024 from 512,1024.

/** @typedef {import('./types.js').Schema} Schema */

/** @param {Schema} schema @param {string} type */
export const takes = (schema, type) => [schema.type].flat().includes(type);

/**
 * Every field of a request's schema that takes a value, under its path. A group that can be
 * switched on and off is one too.
 * @param {Schema} schema
 * @returns {[string, Schema][]}
 */
export function leaves(schema, prefix = '') {
  return Object.entries(schema.properties ?? {}).flatMap(([name, member]) => {
    /** @type {[string, Schema][]} */
    const own = !member.properties || takes(member, 'boolean') ? [[prefix + name, member]] : [];
    return [...own, ...leaves(member, `${prefix}${name}.`)];
  });
}

/** @param {string} text a number only if that loses nothing, unlike with 007 */
const numberOrText = (text) =>
  (String(Number(text)) === text && Number.isFinite(Number(text)) ? Number(text) : text);

/**
 * Reads NAME=VALUE, NAME=VALUE. A comma ends a value only where another NAME= follows.
 * @param {string} text
 */
const pairs = (text) => Object.fromEntries(
  [...text.matchAll(/([^,=]*)(?:=(.*?)(?=,[^,=]*=|$))?/g)].filter(([item]) => item.trim()).map(
    ([, name, value = '']) => [name.trim(), value.trim()]));

/** @param {any} value @param {Schema} schema */
function valueText(value, schema) {
  if (typeof value === 'string') return value;
  if (schema.properties) return String(value !== false);
  const json = JSON.stringify(value);
  const listed = Object.entries(value).map((pair) => pair.join('=')).join(', ');
  return listed && JSON.stringify(parseValue(listed, schema)) === json ? listed : json;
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
  if (takes(schema, 'object') && !takes(schema, 'string')) return pairs(text);
  if (takes(schema, 'boolean') && ['true', 'false'].includes(text)) return text === 'true';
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
    const parent = names.slice(0, -1).reduce((object, name) => {
      if (object[name] === false) return {}; // the group is switched off
      if (typeof object[name] !== 'object') object[name] = {};
      return object[name];
    }, request);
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
  return Object.fromEntries(leaves(schema).map(([path, leaf]) => {
    const value = path.split('.').reduce((object, name) => object?.[name], request) ?? '';
    return [path, valueText(value, leaf)];
  }).filter(([, text]) => !['', '{}', '[]'].includes(text)));
}
