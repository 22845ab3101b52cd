// The leaves of a heat map: the order that they give its hosts, their names, and lines between.
import {shorten} from './format.js';

/** @typedef {import('./types.js').Matrix} Matrix */
/** @typedef {{name: string, first: number, end: number}} Run the hosts of one leaf */

// In CSS pixels.
const BRACKET = 10;
const NAME_HEIGHT = 12;
/** Lines that are nearer than this would hide the cells. */
const NARROWEST_BLOCK = 6;
const NAME_LENGTH = 14;

/**
 * As a matrix by leaf has them, but for a port that is on another rail's leaf.
 * @param {import('./types.js').Sweep} sweep
 * @param {string} rail
 */
export function hostsByLeaf({hosts, topology}, rail) {
  const switches = topology?.switches ?? [];
  const leafOf = new Map([...switches, ...switches.filter((each) => each.rail === rail)].flatMap(
    (leaf) => (leaf.hosts ?? []).map((host) => [host, leaf])));
  const names = hosts.map(({host}) => host);
  const leaves = [...new Set(names.flatMap((host) => leafOf.get(host) ?? []))];
  const ranks = new Map(names.map((host) => {
    const leaf = leafOf.get(host);
    return [host, leaf ? leaves.indexOf(leaf) : leaves.length];
  }));
  return names.sort((a, b) => Number(ranks.get(a)) - Number(ranks.get(b)));
}

/** @param {(string | null)[]} leaves of each host @returns {Run[]} */
function runsOf(leaves = []) {
  const firsts = leaves.flatMap((leaf, index) => (leaf === leaves[index - 1] ? [] : [index]));
  return firsts.map((first, index) => ({
    name: shorten(leaves[first] ?? 'unknown', NAME_LENGTH), first,
    end: firsts[index + 1] ?? leaves.length,
  }));
}

/**
 * The room that they need beside the map, which is none when no leaf is known.
 * @param {Matrix} matrix
 * @param {CanvasRenderingContext2D} pen
 */
export function leafMargin({from_leaves: rows = [], to_leaves: columns = []}, pen) {
  if (![...rows, ...columns].some(Boolean)) return 0;
  const names = [...runsOf(rows), ...runsOf(columns)].map(({name}) => name);
  return BRACKET + 2 + Math.ceil(Math.max(...names.map((name) => pen.measureText(name).width)));
}

/**
 * @param {CanvasRenderingContext2D} pen with its origin at the map's first cell
 * @param {{text: string, muted: string, card: string, font: string}} palette
 * @param {Matrix} matrix
 * @param {{cell: number, offset: number}} sizes `offset` is the room that the hosts' names take
 */
export function drawLeaves(pen, palette, matrix, {cell, offset}) {
  const line = Math.min(Math.ceil(cell / 8), 4);
  /**
   * Down the left side; or, with the pen turned, along the top.
   * @param {Run[]} runs
   * @param {number} outward the sign of x beside the map
   * @param {number} across how many cells a line crosses
   */
  const drawSide = (runs, outward, across) => {
    pen.textAlign = outward < 0 ? 'right' : 'left';
    let named = -Infinity;
    for (const {name, first, end} of runs) {
      const [top, height] = [first * cell, (end - first) * cell];
      if (height >= NARROWEST_BLOCK) {
        pen.fillStyle = palette.muted;
        pen.fillRect(outward * (offset + 4) - 1, top + 1, 2, height - 3);
        pen.fillStyle = palette.card;
        if (first) pen.fillRect(0, Math.round(top) - line, -outward * across * cell, line);
      }
      if (top + height / 2 - named < NAME_HEIGHT) continue;
      named = top + height / 2;
      pen.fillStyle = palette.text;
      pen.fillText(name, outward * (offset + BRACKET), named);
    }
  };
  pen.save();
  Object.assign(pen, {font: palette.font, textBaseline: 'middle'});
  drawSide(runsOf(matrix.from_leaves), -1, matrix.to_hosts.length);
  pen.rotate(-Math.PI / 2);
  drawSide(runsOf(matrix.to_leaves), 1, matrix.from_hosts.length);
  pen.restore();
}
