// A chart's axis: where a value lies on it, and which values to label.

/** @typedef {{ticks: number[], share: (value: number) => number}} Scale `share` is from 0 to 1 */
/** @typedef {(values: number[], most: number) => Scale} Scaler `most` is the room for ticks */

/** @param {number[]} values */
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

/** @param {number} top @param {number} most */
function roundStep(top, most) {
  const power = 10 ** Math.floor(Math.log10(top / most));
  return power * ([1, 2, 5].find((factor) => factor * power * most >= top) ?? 10);
}

/**
 * From zero, so that a difference looks as large as it is.
 * @type {Scaler}
 */
export function linear(values, most) {
  const top = largest(values) || 1;
  const step = roundStep(top, most);
  const steps = Math.ceil(top / step - 1e-9);
  return {
    ticks: Array.from({length: steps + 1}, (_, i) => i * step),
    share: (value) => value / (steps * step),
  };
}

/**
 * @param {number[]} values
 * @param {(low: number, high: number) => number[]} ticksBetween
 * @returns {Scale}
 */
function logarithmic(values, ticksBetween) {
  const positive = values.filter((value) => value > 0);
  const high = (largest(positive) || 1) * 1.05;
  const low = positive.reduce((a, b) => Math.min(a, b), high) / 1.05;
  return {
    ticks: ticksBetween(low, high).filter((tick) => tick >= low && tick <= high),
    share: (value) => Math.log(Math.max(value, low) / low) / Math.log(high / low),
  };
}

/**
 * Logarithmic, with ticks at round numbers.
 * @type {Scaler}
 */
export const decades = (values, most) => logarithmic(values, (low, high) => {
  if (high / low < 5) {
    const step = roundStep(high - low, most);
    return Array.from({length: most + 2}, (_, i) => (Math.floor(low / step) + i) * step);
  }
  const factors = high / low > 1000 ? [1] : [1, 2, 5];
  return Array.from({length: 13}, (_, i) => factors.map((factor) => factor * 10 ** i)).flat();
});

/**
 * Logarithmic, with ticks at the values themselves.
 * @type {Scaler}
 */
export const sizes = (values) =>
  logarithmic(values, () => [...new Set(values)].sort((a, b) => a - b));

const MINUTE_MS = 60e3;

/**
 * The last `span` milliseconds, with ticks at round times of the reader's zone. It reaches to the
 * present, so that a line that stopped is seen to, and to any value of a clock that differs.
 * @param {number[]} values
 * @param {number} most
 * @param {number} span
 * @returns {Scale}
 */
export function times(values, most, span) {
  const end = Math.max(Date.now(), largest(values));
  const start = values.reduce((a, b) => Math.min(a, b), end - span);
  const step = [1, 2, 5, 10, 30, 60, 120, 240, 360, 720].map((minutes) => minutes * MINUTE_MS)
    .find((each) => each * most >= end - start) ?? end - start;
  const zone = new Date(end).getTimezoneOffset() * MINUTE_MS;
  const first = Math.ceil((start - zone) / step) * step + zone;
  return {
    ticks: Array.from({length: Math.floor((end - first) / step) + 1}, (_, i) => first + i * step),
    share: (value) => (value - start) / (end - start),
  };
}
