// One rail's links on a canvas: a row for each sender, a column for each receiver.
import {el, onResize} from './dom.js';
import {percent} from './format.js';
import {readPalette} from './heat_colours.js';
import {drawLeaves, leafMargin} from './heat_leaves.js';

/** @typedef {import('./types.js').Matrix} Matrix */
/** @typedef {{row: number, column: number}} Cell */
/** @typedef {ReturnType<typeof readPalette>} Palette */

/**
 * @typedef {object} Options
 * @property {string} label
 * @property {(figure: number) => string} unit
 * @property {(figure: number) => number | null} share of the reference, where more is better
 * @property {number} worst the share at which the colours begin
 * @property {string} passed the word for a link that has not failed
 * @property {string} arrow
 * @property {(cell: Cell, precise: boolean) => void} onChoose `precise` is false for a click
 *     among cells that are too small to aim at
 */

/** @type {Record<string, string>} */
const VERDICTS = {f: 'fail', i: 'inconclusive', '-': 'not tested', d: 'no longer kept'};
/** @type {Record<string, number[]>} */
const MOVES = {ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1]};
// In CSS pixels.
const LARGEST_MAP = 960;
const LARGEST_CELL = 56;
const ROOMY_CELL = 9;
const SMALLEST_FAILURE = 3;
const RING_RADIUS = 8;
const MOST_RINGS = 32;
const LABEL_HEIGHT = 14;
const LABEL_LENGTH = 16;

/** @param {string} host shortened at its start, since hosts differ at the end */
const label = (host) => (host.length > LABEL_LENGTH ? `…${host.slice(1 - LABEL_LENGTH)}` : host);

/** @param {number} value @param {number} count */
const clamp = (value, count) => Math.min(Math.max(value, 0), count - 1);

export class HeatMap {
  /** @param {Matrix} matrix @param {Options} options */
  constructor(matrix, options) {
    this.matrix = matrix;
    this.options = options;
    /** @type {Cell | null} */
    this.cursor = null;
    this.margin = 0;
    this.cell = 1;
    this.readout = el('p', {class: 'readout'});
    this.frame = el('div', {class: 'frame', hidden: true});
    this.canvas = el('canvas', {
      role: 'application',
      tabindex: 0,
      'aria-label': `${options.label}. Arrow keys move, F finds a failure, Enter opens the test.`,
      onpointermove: (/** @type {MouseEvent} */ event) => this.moveTo(this.cellAt(event)),
      onpointerleave: () => this.moveTo(null),
      onblur: () => this.moveTo(null),
      onclick: (/** @type {MouseEvent} */ event) => this.click(event),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.press(event),
    });
    this.element = el('div', {class: 'heat'}, this.canvas, this.frame, this.readout);
    onResize(this.element, () => this.draw());
  }

  /** @param {Matrix} matrix of the same hosts @param {Options} options */
  update(matrix, options) {
    Object.assign(this, {matrix, options});
    this.draw();
  }

  /** @param {MouseEvent} event */
  cellAt(event) {
    const box = this.canvas.getBoundingClientRect();
    const row = Math.floor((event.clientY - box.top - this.margin) / this.cell);
    const column = Math.floor((event.clientX - box.left - this.margin) / this.cell);
    return this.matrix.verdicts[row]?.[column] ? {row, column} : null;
  }

  /** @param {MouseEvent} event */
  click(event) {
    const cell = this.cellAt(event);
    if (cell) this.options.onChoose(cell, this.cell >= ROOMY_CELL);
  }

  /** The first failure after the cursor, going round at the end. */
  nextFailure() {
    const all = this.matrix.verdicts.join('');
    const width = this.matrix.to_hosts.length;
    const here = this.cursor ? this.cursor.row * width + this.cursor.column : -1;
    const after = all.indexOf('f', here + 1);
    const at = after < 0 ? all.indexOf('f') : after;
    return at < 0 ? this.cursor : {row: Math.floor(at / width), column: at % width};
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const {cursor, matrix} = this;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    this.readout.setAttribute('aria-live', 'polite');
    if (event.key in MOVES) {
      const [down, right] = MOVES[event.key].map((step) => step * (event.shiftKey ? 10 : 1));
      this.moveTo({
        row: cursor ? clamp(cursor.row + down, matrix.from_hosts.length) : 0,
        column: cursor ? clamp(cursor.column + right, matrix.to_hosts.length) : 0,
      });
    } else if (event.key.toLowerCase() === 'f') {
      this.moveTo(this.nextFailure());
    } else if (event.key === 'Enter' && cursor) {
      this.options.onChoose(cursor, true);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** @param {Cell} cell */
  describe({row, column}) {
    const {matrix, options} = this;
    const figure = matrix.figures[row][column];
    const share = figure === null ? null : options.share(figure);
    const leaves = [...new Set([matrix.from_leaves?.[row], matrix.to_leaves?.[column]])];
    return `${matrix.from_hosts[row]} ${options.arrow} ${matrix.to_hosts[column]}: ` +
      (VERDICTS[matrix.verdicts[row][column]] ?? options.passed) +
      (figure === null ? '' : `, ${options.unit(figure)}`) + (share ? ` (${percent(share)})` : '') +
      (leaves.every(Boolean) ? ` · ${leaves.join(` ${options.arrow} `)}` : '');
  }

  /** @param {Cell | null} cursor */
  moveTo(cursor) {
    this.cursor = cursor;
    this.readout.textContent = cursor && this.describe(cursor);
    this.frame.hidden = !cursor;
    if (!cursor) return;
    this.frame.style.left = `${this.margin + cursor.column * this.cell}px`;
    this.frame.style.top = `${this.margin + cursor.row * this.cell}px`;
    this.frame.style.width = this.frame.style.height = `${this.cell}px`;
  }

  /** @param {CanvasRenderingContext2D} pen @param {Palette} palette */
  drawLabels(pen, palette) {
    const every = Math.ceil(LABEL_HEIGHT / this.cell);
    Object.assign(pen, {font: palette.font, fillStyle: palette.muted, textBaseline: 'middle'});
    /** @param {string[]} hosts @param {number} x */
    const write = (hosts, x) => hosts.forEach((host, i) => {
      if (i % every === 0) pen.fillText(label(host), x, (i + 0.5) * this.cell);
    });
    pen.save();
    pen.textAlign = 'right';
    write(this.matrix.from_hosts, -6);
    pen.textAlign = 'left';
    pen.rotate(-Math.PI / 2);
    write(this.matrix.to_hosts, 6);
    pen.restore();
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Palette} palette
   * @param {Cell} cell
   */
  drawCell(pen, palette, {row, column}) {
    const verdict = this.matrix.verdicts[row][column];
    const figure = this.matrix.figures[row][column];
    const roomy = this.cell >= ROOMY_CELL;
    /** @param {number} index */
    const edge = (index) => Math.round(index * this.cell * devicePixelRatio) / devicePixelRatio;
    const [x, y] = [edge(column), edge(row)];
    const [width, height] = [edge(column + 1) - x, edge(row + 1) - y].map((length) =>
      Math.max(length - (roomy ? 1 : 0), verdict === 'f' ? SMALLEST_FAILURE : 0));
    pen.fillStyle = palette.cell(verdict, figure === null ? null : this.options.share(figure));
    pen.fillRect(x, y, width, height);
    if (verdict !== 'f' || !roomy) return;
    const arm = Math.min(width / 4, 5);
    pen.strokeStyle = figure === null ? palette.card : '#000';
    pen.lineWidth = 1.5;
    pen.stroke(new Path2D(`M${x + width / 2 - arm} ${y + height / 2 - arm}` +
      `l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`));
  }

  /**
   * A few failures among tiny cells would be missed. Many make a pattern of their own.
   * @param {CanvasRenderingContext2D} pen
   * @param {Palette} palette
   */
  ringRareFailures(pen, palette) {
    const failures = this.matrix.verdicts.flatMap((letters, row) =>
      [...letters.matchAll(/f/g)].map(({index = 0}) => [index, row]));
    if (this.cell >= ROOMY_CELL || failures.length > MOST_RINGS) return;
    Object.assign(pen, {strokeStyle: palette.cell('f', null), lineWidth: 2});
    for (const [x, y] of failures.map((at) => at.map((index) => (index + 0.5) * this.cell))) {
      pen.beginPath();
      pen.arc(x, y, RING_RADIUS, 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  draw() {
    const {from_hosts: rows, to_hosts: columns, verdicts} = this.matrix;
    const room = Math.min(this.element.clientWidth, LARGEST_MAP) - SMALLEST_FAILURE;
    const pen = this.canvas.getContext('2d');
    if (!pen || room <= 0) return;
    const palette = readPalette(this.options.worst);
    pen.font = palette.font;
    const side = Math.max(rows.length, columns.length);
    const forLeaves = leafMargin(this.matrix, pen);
    // Where only some hosts could be named, their leaves say more.
    const namesHosts = !forLeaves || room / side >= ROOMY_CELL;
    const forHosts = namesHosts ? 8 + Math.ceil(
      Math.max(...[...rows, ...columns].map((host) => pen.measureText(label(host)).width))) : 0;
    this.margin = forHosts + forLeaves;
    this.cell = Math.min((room - this.margin) / side, LARGEST_CELL);
    const [width, height] = [columns, rows].map(
      (hosts) => Math.ceil(this.margin + hosts.length * this.cell) + SMALLEST_FAILURE);
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    Object.assign(this.canvas.style, {width: `${width}px`, height: `${height}px`});
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(this.margin, this.margin);
    if (namesHosts) this.drawLabels(pen, palette);
    /** @param {boolean} failures */
    const drawCells = (failures) => verdicts.forEach((letters, row) => [...letters].forEach(
      (letter, column) => {
        if ((letter === 'f') === failures) this.drawCell(pen, palette, {row, column});
      }));
    drawCells(false);
    if (forLeaves) drawLeaves(pen, palette, this.matrix, {cell: this.cell, offset: forHosts});
    // Failures come last, since in a large fleet they are drawn larger than their cells.
    drawCells(true);
    this.ringRareFailures(pen, palette);
    this.moveTo(this.cursor);
  }
}
