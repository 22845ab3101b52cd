// A sweep's heat maps: every rail side by side, or one rail, or a square of its hosts.
import {href, queryText, remember} from './address.js';
import {get, pathOf} from './api.js';
import {el, fill} from './dom.js';
import * as format from './format.js';
import {heatLegend} from './heat_colours.js';
import {HeatMap} from './heat_map.js';
import {kindOf, railName, sweepUnit} from './sweep_terms.js';
import {badge, button, muted, problemNotice, row} from './widgets.js';

/** @typedef {import('./types.js').Sweep} Sweep */
/** @typedef {import('./types.js').Matrix} Matrix */
/** @typedef {import('./types.js').RailPair & Partial<import('./types.js').Rail>} Rail */
/** @typedef {{map: number | null, row: number, column: number, zoom: boolean}} View */

const MOST_MAPS = 16;
// Hosts along a map's side.
const WHOLE = 256;
const ZOOMED = 32;

/** @param {Matrix} matrix */
function median(matrix) {
  const figures = Float64Array.from(matrix.figures.flat().flatMap((figure) => figure ?? [])).sort();
  return figures[figures.length >> 1] ?? null;
}

/** @param {Rail} rail @param {Sweep} sweep */
const mapHeading = (rail, sweep) => el('div', {class: 'row'}, el('h3', {}, railName(rail)),
  rail.median != null && muted(`median ${sweepUnit(sweep)(rail.median)}`),
  Boolean(rail.failed) && badge('bad', `${format.count(rail.failed)} failed`));

export class SweepMaps {
  /** @param {import('./types.js').Visit} visit @param {Sweep} sweep */
  constructor({query, signal}, sweep) {
    this.sweep = sweep;
    this.signal = signal;
    /** @type {Rail[]} */
    this.rails = sweep.summary?.rails ?? sweep.rails.map((rail) => ({rail, to_rail: rail}));
    /** @param {string} name @param {number} count */
    const index = (name, count) => {
      const given = parseInt(query.get(name) ?? '', 10);
      return given >= 0 && given < count ? given : null;
    };
    /** @type {View} */
    this.view = {
      map: index('map', this.rails.length),
      row: index('row', sweep.hosts.length) ?? 0,
      column: index('column', sweep.hosts.length) ?? 0,
      zoom: query.has('zoom'),
    };
    /** @type {Map<Rail, HeatMap>} */
    this.maps = new Map();
    this.controls = row();
    this.grid = el('div');
    this.element = el('section', {class: 'card', 'aria-label': 'Heat maps'},
      el('div', {class: 'row spread'},
        row(el('h2', {}, 'Heat maps'), muted('Rows send, columns receive')), this.controls),
      heatLegend(kindOf(sweep) === 'bandwidth'), this.grid);
    window.addEventListener('themechange', () => this.maps.forEach((map) => map.draw()), {signal});
  }

  side() {
    return this.view.zoom ? ZOOMED : WHOLE;
  }

  /** With too many rails to show, those with the most failures. */
  shownRails() {
    if (this.view.map !== null) return [this.rails[this.view.map]];
    if (this.rails.length <= MOST_MAPS) return this.rails;
    return [...this.rails].sort((a, b) => (b.failed ?? 0) - (a.failed ?? 0)).slice(0, MOST_MAPS);
  }

  /** @param {Partial<View>} changes */
  async change(changes) {
    const {map, row, column, zoom} = this.view = {...this.view, ...changes};
    remember({map: map?.toString(), row: row ? `${row}` : '', column: column ? `${column}` : '',
      zoom: zoom ? '1' : ''});
    const focused = document.activeElement?.getAttribute('name');
    await this.show();
    /** @type {HTMLElement | null} */
    const next = this.element.querySelector(focused ? `[name="${focused}"]` : 'canvas');
    next?.focus();
  }

  /**
   * @param {'map' | 'row' | 'column'} name
   * @param {string} label
   * @param {[number | null, string][]} choices
   */
  chooser(name, label, choices) {
    const select = el('select', {
      name,
      'aria-label': label,
      onchange: () => this.change({[name]: choices[select.selectedIndex][0]}),
    }, choices.map(([value, text]) =>
      el('option', {value: value ?? '', selected: value === this.view[name]}, text)));
    return choices.length > 1 && select;
  }

  drawControls() {
    const {hosts} = this.sweep;
    const side = this.side();
    /** @param {string} word @returns {[number, string][]} */
    const squares = (word) => Array.from({length: Math.ceil(hosts.length / side)}, (_, i) => [
      i * side,
      `${word} ${hosts[i * side].host} … ${hosts[Math.min(hosts.length, (i + 1) * side) - 1].host}`,
    ]);
    const all = this.rails.length > MOST_MAPS ? `The ${MOST_MAPS} worst` : 'Every rail';
    fill(this.controls,
      this.chooser('row', 'Senders', squares('From')),
      this.chooser('column', 'Receivers', squares('To')),
      this.rails.length > 1 && this.chooser('map', 'Rail', [[null, all],
        ...this.rails.map((rail, i) => /** @type {[number, string]} */ ([i, railName(rail)]))]),
      this.view.zoom &&
        button('Zoom out', () => this.change({map: null, row: 0, column: 0, zoom: false})));
  }

  /**
   * @param {Rail} rail
   * @param {Matrix} matrix
   * @returns {import('./heat_map.js').Options}
   */
  optionsFor(rail, matrix) {
    const {sweep, view} = this;
    const reference = rail.reference ?? rail.median ?? median(matrix);
    /** @param {number} index */
    const square = (index) => index - index % ZOOMED;
    return {
      label: `Heat map of ${railName(rail)}`,
      unit: sweepUnit(sweep),
      share: (figure) => (reference ?
        (kindOf(sweep) === 'bandwidth' ? figure / reference : reference / figure) : null),
      onChoose: ({row, column}, precise) => {
        if (!precise && !view.zoom) {
          this.change({map: this.rails.indexOf(rail), zoom: true,
            row: square(view.row + row), column: square(view.column + column)});
        } else if (matrix.verdicts[row][column] !== '-') {
          location.assign(href('link', sweep.id, {from: matrix.from_hosts[row],
            to: matrix.to_hosts[column], rail: rail.rail, to_rail: rail.to_rail}));
        }
      },
    };
  }

  /** @param {Rail} rail @returns {Promise<Matrix>} */
  fetchMatrix({rail, to_rail}) {
    return get(`${pathOf('sweeps', this.sweep.id)}/matrix${queryText({
      rail, to_rail, from_index: `${this.view.row}`, to_index: `${this.view.column}`,
      size: `${this.side()}`,
    })}`, this.signal);
  }

  /** Brings the maps up to date where they are, so that the cursor and the focus stay. */
  async refresh() {
    const {maps} = this;
    if (!maps.size) await this.show();
    for (const [rail, map] of maps) {
      const matrix = await this.fetchMatrix(rail);
      if (maps === this.maps) map.update(matrix, this.optionsFor(rail, matrix));
    }
  }

  async show() {
    const maps = this.maps = new Map();
    const rails = this.shownRails();
    const parts = await Promise.all(rails.map((rail) => this.fetchMatrix(rail).then((matrix) => {
      const map = new HeatMap(matrix, this.optionsFor(rail, matrix));
      maps.set(rail, map);
      return map.element;
    }, problemNotice)));
    if (maps !== this.maps) return;
    const large = Math.min(this.sweep.hosts.length, this.side()) > 16 || rails.length < 3;
    this.grid.className = `maps ${large ? 'large' : ''}`;
    this.drawControls();
    fill(this.grid,
      rails.map((rail, i) => el('div', {class: 'map'}, mapHeading(rail, this.sweep), parts[i])));
  }
}
