// A running test's chart, and the latest figure of each direction.
import {key} from './chart.js';
import {fill} from './dom.js';
import * as format from './format.js';
import {keptSamples, sampleFigure, timeChart, timeSeries, tracesOf} from './test_charts.js';
import {unitOf} from './test_terms.js';
import {tile, tiles} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */
/** @typedef {import('./types.js').Sample} Sample */
/** @typedef {import('./types.js').Direction} Direction */

/** After this many, the daemon's merged intervals are fetched in their place. */
const MOST_NEW_SAMPLES = 3000;
/** How long after the next figure was due the last one still counts as current. */
const GRACE_S = 2;

export class LiveFigures {
  /** @param {Test} test */
  constructor(test) {
    this.test = test;
    this.samples = keptSamples(test);
    this.added = 0;
    this.drawsSoon = false;
    /** @type {Map<Direction, {sample: Sample, at: number}>} */
    this.latest = new Map();
    const {chart, element} = timeChart(test, this.samples);
    this.chart = chart;
    this.headline = tiles();
    this.elements = [this.headline, element];
  }

  /** @param {Test} test @param {Sample[]} [past] all so far of the size that is being measured */
  update(test, past) {
    this.test = test;
    if (past) this.samples = [...keptSamples(test), ...past];
    this.draw();
  }

  /** @param {Sample} sample @returns {boolean} whether it is time to fetch the past again */
  add(sample) {
    this.samples.push(sample);
    this.latest.set(sample.direction, {sample, at: performance.now()});
    this.drawSoon();
    return ++this.added % MOST_NEW_SAMPLES === 0;
  }

  /** @param {Direction} direction @returns {[figure: string, note: string]} */
  current(direction) {
    const latest = this.latest.get(direction);
    if (!latest) return [format.NONE, 'waiting for the next figure'];
    const age = (performance.now() - latest.at) / 1000;
    if (age > this.test.request.interval_s + GRACE_S) {
      return [format.NONE, `no figure for ${format.seconds(Math.floor(age))}`];
    }
    return [unitOf(this.test)(sampleFigure(this.test, latest.sample)),
      `latest interval, at ${format.bytes(latest.sample.size_bytes)}`];
  }

  drawHeadline() {
    fill(this.headline, tracesOf(this.test).map(
      (trace) => tile([key(trace), trace.name], ...this.current(trace.direction))));
  }

  /** Once a frame: a slow computer that drew each sample would fall ever further behind. */
  drawSoon() {
    if (this.drawsSoon) return;
    this.drawsSoon = true;
    requestAnimationFrame(() => {
      this.drawsSoon = false;
      this.draw();
    });
  }

  draw() {
    this.drawHeadline();
    this.chart.show(timeSeries(this.test, this.samples));
  }
}
