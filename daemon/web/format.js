// Figures as text. What was not measured is a dash, never a zero.

/** @typedef {number | null | undefined} Value */

export const NONE = '–';

/** @param {number} value */
const round = (value) => Number(value.toPrecision(value >= 1000 ? 4 : 3));

/**
 * Three significant digits in the largest unit that fits.
 * @param {Value} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  if (value == null) return NONE;
  let unit = 0;
  for (; round(value) >= step && unit < units.length - 1; unit++) value /= step;
  return `${round(value)} ${units[unit]}`.trim();
}

/** @param {Value} value */
export const rate = (value) => scaled(value, 1000, ['b/s', 'kb/s', 'Mb/s', 'Gb/s', 'Tb/s']);

/** @param {Value} value */
export const nanoseconds = (value) => scaled(value, 1000, ['ns', 'µs', 'ms', 's']);

/** @param {Value} value */
export const seconds = (value) =>
  (value && value < 0.1 ? nanoseconds(value * 1e9) : scaled(value, 60, ['s', 'min', 'h']));

/** @param {Value} value */
export const bytes = (value) => scaled(value, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);

/** @param {Value} value */
export const amount = (value) => scaled(value, 1000, ['', 'k', 'M', 'G']).replace(' ', '');

/** @param {Value} value */
export const count = (value) => (value == null ? NONE : value.toLocaleString('en-US'));

/** @param {Value} ratio */
export const percent = (ratio) =>
  (ratio == null ? NONE : `${Number((ratio * 100).toPrecision(3))}%`);

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/** @param {(string | number)[]} all @param {number} most */
export const names = (all, most) => all.slice(0, most).join(', ') +
  (all.length > most ? ` and ${count(all.length - most)} more` : '');

/** @param {string} name cut in its middle, since names differ at either end @param {number} most */
export function shorten(name, most) {
  const letters = [...name];
  if (letters.length <= most) return name;
  return [...letters.slice(0, (most - 1) >> 1), '…', ...letters.slice(-(most >> 1))].join('');
}

/** @param {string} code such as port_down */
export const words = (code) => code.replaceAll('_', ' ').replace('pcie', 'PCIe')
  .replace(/\b(rdma|mtu|cpu|numa|arp)\b/g, (name) => name.toUpperCase());

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string | number} stamp RFC 3339, or milliseconds; shown in the reader's time zone */
export const time = (stamp) => new Date(stamp).toLocaleString('en-GB', {
  day: 'numeric', month: 'short', hour: '2-digit', minute: '2-digit', second: '2-digit',
});

/** @param {number} ms */
export const hourAndMinute = (ms) =>
  new Date(ms).toLocaleTimeString('en-GB', {hour: '2-digit', minute: '2-digit'});

/** @param {{device: string | null, port: number | null} | null} end */
export const port = (end) => (end?.device ? `${end.device}:${end.port}` : NONE);

/**
 * An object's leaves as text, under their dotted paths. Nulls are left out.
 * @param {Record<string, any>} object
 * @returns {[string, string][]}
 */
export function flatten(object, prefix = '') {
  return Object.entries(object).flatMap(([name, value]) => {
    if (value === null) return [];
    if (typeof value === 'object' && !Array.isArray(value)) {
      return flatten(value, `${prefix}${name}.`);
    }
    return [[prefix + name, typeof value === 'string' ? value : JSON.stringify(value)]];
  });
}
