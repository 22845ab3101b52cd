// A line chart. The legend reads out the points under the mouse, or where the arrow keys lead.
import {el, fill, onResize, svg} from './dom.js';
import {linear} from './scale.js';
import {muted} from './widgets.js';

/** @typedef {[x: number, y: number]} Point */
/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} colour
 * @property {boolean} dashed
 * @property {Point[]} points
 * @property {number} [reach] points further apart than this in x are not joined
 */
/**
 * @typedef {object} Axis
 * @property {(value: number) => string} format
 * @property {(value: number) => string} [label] a shorter form, for the ticks of x
 * @property {import('./scale.js').Scaler} [scaler]
 */
/** @typedef {{x: (value: number) => number, y: (value: number) => number}} Place */

const HEIGHT = 250;
const MARGIN = {left: 68, right: 24, top: 10, bottom: 24};
const TICK_WIDTH = 80;
const LABEL_WIDTH = 56;
const MOST_DOTS = 32;
const SHORTEST_LINE = 4;

/** @param {Omit<Series, 'points' | 'name'>} series */
export const key = ({colour, dashed}) =>
  el('span', {class: `key ${colour}${dashed ? ' dashed' : ''}`});

/** @param {Point[]} points @param {(point: Point) => number} distance */
const nearest = (points, distance) =>
  points.reduce((best, point) => (distance(point) < distance(best) ? point : best), points[0]);

/**
 * The ticks whose labels have room.
 * @param {number[]} ticks
 * @param {Place} place
 */
function spaced(ticks, place) {
  let last = -Infinity;
  return ticks.filter((tick) => {
    const fits = place.x(tick) - last >= LABEL_WIDTH;
    if (fits) last = place.x(tick);
    return fits;
  });
}

/**
 * The runs of points between gaps.
 * @param {Series} series
 */
function runsOf({points, reach = Infinity}) {
  /** @type {Point[][]} */
  const runs = [];
  points.forEach((point, i) => {
    if (i === 0 || point[0] - points[i - 1][0] > reach) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}

/**
 * @param {Series} series
 * @param {Place} place
 * @param {boolean} steps
 */
function drawSeries(series, place, steps) {
  const style = series.dashed ? 'dashed' : '';
  const dotted = !steps && !series.reach && series.points.length <= MOST_DOTS;
  return runsOf(series).map((points) => {
    const line =
      points.map(([x, y]) => `${place.x(x).toFixed(1)},${place.y(y).toFixed(1)}`).join(' ');
    const ends = [points[points.length - 1], points[0]];
    const feet = ends.map(([x]) => `${place.x(x)},${place.y(0)}`);
    // A run that is too short to show as a line gets dots.
    const short = place.x(ends[0][0]) - place.x(ends[1][0]) < SHORTEST_LINE;
    return svg('g', {class: series.colour},
      steps && svg('polygon', {class: 'area', points: `${line} ${feet.join(' ')}`}),
      svg('polyline', {class: `line ${style}`, points: line}),
      (dotted || short) && points.map(([x, y]) =>
        svg('circle', {class: `dot ${style}`, cx: place.x(x), cy: place.y(y), r: 3})));
  });
}

/**
 * Each point as a level that reaches halfway to its neighbours, which are evenly spaced in ratio.
 * @param {Point[]} points
 * @returns {Point[]}
 */
function asSteps(points) {
  const half = Math.sqrt(points[1][0] / points[0][0]);
  return points.flatMap(([x, y]) => /** @type {Point[]} */ ([[x / half, y], [x * half, y]]));
}

export class Chart {
  /**
   * @param {string} label what it shows, for screen readers
   * @param {{x: Axis, y: Axis, steps?: boolean}} axes
   * @param {Series[]} series
   */
  constructor(label, axes, series = []) {
    this.axes = axes;
    this.series = series;
    /** @type {number | null} the x that the legend reads out */
    this.cursor = null;
    /** @type {Place} */
    this.place = {x: () => 0, y: () => 0};
    this.legend = el('figcaption', {class: 'legend'});
    this.plot = svg('svg', {
      role: 'img',
      tabindex: 0,
      'aria-label': `${label}. The arrow keys read out its points.`,
      onpointermove: (/** @type {PointerEvent} */ event) => this.pointTo(event.clientX),
      onpointerleave: () => this.moveCursor(null),
      onblur: () => this.moveCursor(null),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.step(event),
    });
    this.element = el('figure', {class: 'chart'}, this.legend, this.plot);
    onResize(this.element, () => this.draw());
  }

  /** @param {Series[]} series */
  show(series) {
    this.series = series;
    this.draw();
  }

  points() {
    return this.series.flatMap((series) => series.points);
  }

  /** @param {number | null} x */
  moveCursor(x) {
    this.cursor = x;
    this.draw();
  }

  /** @param {number} clientX */
  pointTo(clientX) {
    const at = clientX - this.plot.getBoundingClientRect().left;
    this.moveCursor(nearest(this.points(), ([x]) => Math.abs(this.place.x(x) - at))?.[0] ?? null);
  }

  /** @param {KeyboardEvent} event */
  step(event) {
    const stops = [...new Set(this.points().map(([x]) => x))].sort((a, b) => a - b);
    const at = stops.indexOf(this.cursor ?? NaN);
    const to = {ArrowLeft: Math.max(at - 1, 0), ArrowRight: at + 1, Home: 0, End: stops.length - 1}[
      event.key];
    if (to === undefined) return;
    event.preventDefault();
    this.legend.setAttribute('aria-live', 'polite');
    this.moveCursor(stops[to] ?? this.cursor);
  }

  drawLegend() {
    const {cursor, axes} = this;
    fill(this.legend, this.series.map((series) => {
      const point = series.points.find(([x]) => x === cursor);
      return el('span', {}, key(series), series.name,
        point && el('b', {}, ` ${axes.y.format(point[1])}`));
    }), cursor !== null && muted(`at ${axes.x.format(cursor)}`));
  }

  draw() {
    const {x, y, steps = false} = this.axes;
    const [left, right] = [MARGIN.left, this.element.clientWidth - MARGIN.right];
    const [top, bottom] = [MARGIN.top, HEIGHT - MARGIN.bottom];
    if (right <= left) return;
    const drawn = this.series.map((one) => (steps ? {...one, points: asSteps(one.points)} : one));
    const points = drawn.flatMap((series) => series.points);
    const across = (x.scaler ?? linear)(points.map((point) => point[0]),
      Math.max(2, Math.floor((right - left) / TICK_WIDTH)));
    const up = (y.scaler ?? linear)(points.map((point) => point[1]), 5);
    const place = this.place = {
      x: (/** @type {number} */ value) => left + across.share(value) * (right - left),
      y: (/** @type {number} */ value) => bottom - up.share(value) * (bottom - top),
    };
    this.drawLegend();
    fill(this.plot,
      up.ticks.map((tick) => svg('g', {transform: `translate(0 ${place.y(tick)})`},
        svg('line', {class: 'grid', x1: left, x2: right}),
        points.length > 0 &&
          svg('text', {x: left - 8, y: 4, 'text-anchor': 'end'}, tick ? y.format(tick) : '0'))),
      points.length > 0 && spaced(across.ticks, place).map((tick) =>
        svg('text', {x: place.x(tick), y: HEIGHT - 5, 'text-anchor': 'middle'},
          (x.label ?? x.format)(tick))),
      drawn.flatMap((series) => drawSeries(series, place, steps)),
      this.cursor !== null &&
        svg('path', {class: 'cursor', d: `M${place.x(this.cursor)} ${top}V${bottom}`}));
  }
}
