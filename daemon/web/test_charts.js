// A test's charts: over time, by size, and the distribution of its latency.
import {Chart} from './chart.js';
import * as format from './format.js';
import {decades, sizes} from './scale.js';
import {directions, figure, figureName, isBandwidth, unitOf, way} from './test_terms.js';
import {card} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */
/** @typedef {import('./types.js').Direction} Direction */
/** @typedef {import('./types.js').Sample} Sample */
/** @typedef {import('./types.js').Latency} Latency */
/** @typedef {import('./chart.js').Point} Point */
/** @typedef {Omit<import('./chart.js').Series, 'points'>} Look */
/** @typedef {Look & {test: Test, direction: Direction}} Trace one direction of a test */

const BINS = 48;

/** @param {Test} test @returns {Trace[]} */
export const tracesOf = (test) => directions(test).map((direction) => ({
  test, direction, name: way(test, direction), colour: direction, dashed: direction === 'reverse',
}));

/** @param {Test} test @returns {Sample[]} */
export const keptSamples = (test) => test.results.flatMap((result) =>
  directions(test).flatMap((direction) => (result[direction]?.intervals ?? []).map(
    (interval) => ({...interval, direction, size_bytes: result.size_bytes}))));

/** @param {Test} test @param {Sample} sample */
export const sampleFigure = (test, sample) =>
  (isBandwidth(test) ? sample.bits_per_s ?? sample.offered_bits_per_s : sample.mean_ns);

/**
 * Each size has its own clock; here they follow one another.
 * @param {Test} test
 * @param {Sample[]} samples
 */
export function timeSeries(test, samples) {
  /** @type {Record<Direction, Point[]>} */
  const points = {forward: [], reverse: []};
  let [origin, end, size] = [0, 0, samples[0]?.size_bytes];
  for (const sample of samples) {
    if (sample.size_bytes !== size) [origin, size] = [end, sample.size_bytes];
    const value = sampleFigure(test, sample);
    if (value !== null) points[sample.direction].push([origin + sample.start_s, value]);
    end = Math.max(end, origin + sample.start_s + test.request.interval_s);
  }
  return tracesOf(test).map((trace) => ({...trace, points: points[trace.direction]}));
}

/** @param {Test} test @param {Sample[]} samples */
export function timeChart(test, samples) {
  const title = `${isBandwidth(test) ? figureName(test) : 'Mean latency'} over time`;
  const chart = new Chart(title, {x: {format: format.seconds}, y: {format: unitOf(test)}},
    timeSeries(test, samples));
  return {chart, element: card(title, chart.element)};
}

/** @param {Trace[]} traces of one kind of test */
export function sizeCard(traces) {
  const series = traces.map((trace) => ({
    ...trace,
    points: /** @type {Point[]} */ (trace.test.results
      .map((result) => [result.size_bytes, figure(trace.test, result[trace.direction])])
      .filter(([, value]) => value !== null)).sort(([a], [b]) => a - b),
  }));
  if (series.every(({points}) => points.length < 2)) return null;
  const title = `${figureName(traces[0].test)} by size`;
  return card(title, new Chart(title, {
    x: {format: format.bytes, scaler: sizes}, y: {format: unitOf(traces[0].test)},
  }, series).element);
}

/**
 * The share of the samples in each of BINS bins, evenly spaced in ratio. The daemon's bins are
 * spread over those that they overlap, or the chart would show a comb.
 * @param {Latency} latency
 * @param {number} low
 * @param {number} high
 * @returns {Point[]}
 */
function distribution({histogram, samples}, low, high) {
  /** @param {number} bin */
  const edge = (bin) => low * (high / low) ** (bin / BINS);
  return Array.from({length: BINS}, (_, bin) => {
    const inside = histogram.reduce((sum, {from_ns: from, to_ns: to, count}) => {
      const overlap = Math.min(to, edge(bin + 1)) - Math.max(from, edge(bin));
      return overlap > 0 ? sum + count * overlap / (to - from) : sum;
    }, 0);
    return [edge(bin + 0.5), inside / samples];
  });
}

/** @param {Trace[]} traces @param {number | undefined} size */
export function distributionCard(traces, size) {
  const measured = traces.flatMap((trace) => {
    const flow = trace.test.results.find((result) => result.size_bytes === size)?.[trace.direction];
    const [latency, idle] = [flow?.latency, flow?.idle_latency];
    const own = idle ? {...trace, name: `${trace.name}, loaded`, dashed: false} : trace;
    return [
      ...latency?.histogram.length ? [{...own, latency}] : [],
      ...idle ? [{...trace, name: `${trace.name}, idle`, dashed: true, latency: idle}] : [],
    ];
  });
  if (!measured.length) return null;
  const bins = measured.flatMap(({latency}) => latency.histogram);
  const low = Math.max(1, Math.min(...bins.map((bin) => bin.from_ns))) / 1.1;
  const high = Math.max(...bins.map((bin) => bin.to_ns)) * 1.1;
  const title = `Latency distribution at ${format.bytes(size)}`;
  const series = measured.map((one) => ({...one, points: distribution(one.latency, low, high)}));
  return card(title, new Chart(title, {
    x: {format: format.nanoseconds, scaler: decades}, y: {format: format.percent}, steps: true,
  }, series).element);
}
