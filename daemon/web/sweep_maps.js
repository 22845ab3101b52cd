// A sweep's heat maps: every rail side by side, or one rail, or a square of its hosts.
import {href, queryText, remember} from './address.js';
import {get, pathOf} from './api.js';
import {el, fill} from './dom.js';
import * as format from './format.js';
import {heatLegend} from './heat_colours.js';
import {hostsByLeaf} from './heat_leaves.js';
import {HeatMap} from './heat_map.js';
import {isEmpty, withRoundTrips} from './round_trips.js';
import {isInFabric} from './suspect_terms.js';
import {UNJUDGED, hasEnded, isJudged, kindOf, railName, sweepUnit} from './sweep_terms.js';
import {badge, button, muted, problemNotice, row} from './widgets.js';

/** @typedef {import('./types.js').Sweep} Sweep */
/** @typedef {import('./types.js').Matrix} Matrix */
/** @typedef {import('./types.js').RailPair & Partial<import('./types.js').Rail>} Rail */
/** @typedef {{map: Rail | null, row: number, column: number, zoom: boolean}} View */

const MOST_MAPS = 16;
/** A link with this share of the reference, or less, has the first colour. */
const WORST_SHARE = 0.5;
// Hosts along a map's side.
const WHOLE = 256;
const ZOOMED = 32;

/** @param {Matrix} matrix */
function median(matrix) {
  const figures = Float64Array.from(matrix.figures.flat().flatMap((figure) => figure ?? [])).sort();
  return figures[figures.length >> 1] ?? null;
}

/** @param {Rail} rail whether its links are held against something else than their median */
const hasOtherReference = ({reference, median}) => Boolean(reference) && reference !== median;

/** @param {Rail} rail @param {Sweep} sweep */
const mapHeading = (rail, sweep) => el('div', {class: 'row'}, el('h3', {}, railName(rail)),
  rail.median != null && muted(`median ${sweepUnit(sweep)(rail.median)}`),
  hasOtherReference(rail) && muted(`reference ${sweepUnit(sweep)(rail.reference)}`),
  Boolean(rail.failed) && badge('bad', `${format.count(rail.failed)} failed`));

/**
 * A rail in an address goes by its name, since the list of maps changes when the sweep ends.
 * @param {Rail | null} rail
 * @param {string} name of the parameter
 */
const railParameters = (rail, name) =>
  ({[name]: rail?.rail, [`${name}_to`]: rail?.to_rail === rail?.rail ? null : rail?.to_rail});

/** @param {Sweep} sweep of a fleet too large for one map, where its first suspect's part begins */
function startOf(sweep) {
  const [suspect] = sweep.suspects;
  if (!suspect) return 0;
  const [end] = suspect.endpoints;
  const leaf = isInFabric(suspect) ?
    sweep.topology?.switches.find(({name}) => name === suspect.switches?.[0]) : null;
  const index = hostsByLeaf(sweep, end.rail ?? '').indexOf(leaf?.hosts?.[0] ?? end.host ?? '');
  return Math.max(index - index % WHOLE, 0);
}

export class SweepMaps {
  /** @param {import('./types.js').Visit} visit @param {Sweep} sweep */
  constructor({query, signal}, sweep) {
    this.sweep = sweep;
    this.signal = signal;
    this.ofRates = kindOf(sweep) === 'bandwidth';
    // Healthy pings differ severalfold, which the sweep's own limit allows for.
    this.worst = Math.min(WORST_SHARE, sweep.request.expect?.min_ratio_to_median || WORST_SHARE);
    /** @type {Rail[]} */
    this.rails = hasEnded(sweep) && sweep.summary ? [...sweep.summary.rails] :
      sweep.rails.map((rail) => ({rail, to_rail: rail}));
    this.start = startOf(sweep);
    /** @param {string} name */
    const index = (name) => {
      const given = parseInt(query.get(name) ?? '', 10);
      return given >= 0 && given < sweep.hosts.length ? given : this.start;
    };
    /** @type {View} */
    this.view = {
      map: this.namedRail(query, 'map'), row: index('row'), column: index('column'),
      zoom: query.has('zoom'),
    };
    this.chosen = {
      rail: this.namedRail(query, 'cell'), row: index('cell_row'), column: index('cell_column'),
    };
    /** @type {Map<Rail, HeatMap>} */
    this.maps = new Map();
    this.controls = row();
    this.legend = el('div');
    this.grid = el('div');
    this.element = el('section', {class: 'card', 'aria-label': 'Heat maps'},
      el('div', {class: 'row spread'},
        row(el('h2', {}, 'Heat maps'), muted(this.ofRates ? 'Rows send, columns receive' :
          'A round trip shows in both of its pair\'s cells')), this.controls),
      !isJudged(sweep) && muted('Links are held against one another only when a sweep ends, ' +
        'so a slow one is not marked as failed here.'),
      this.legend, this.grid);
    window.addEventListener('themechange', () => this.maps.forEach((map) => map.draw()), {signal});
  }

  /**
   * The rail that railParameters put in the address. It is listed even if it has no links yet.
   * @param {URLSearchParams} query
   * @param {string} name
   */
  namedRail(query, name) {
    const from = query.get(name) ?? '';
    const to = query.get(`${name}_to`) ?? from;
    if (![from, to].every((each) => this.sweep.rails.includes(each))) return null;
    const listed = this.rails.find((each) => each.rail === from && each.to_rail === to);
    return listed ?? this.rails[this.rails.push({rail: from, to_rail: to}) - 1];
  }

  /** Once the maps are in the page: goes to the cell that the reader last opened. */
  resume() {
    const {chosen, view} = this;
    const map = chosen.rail && this.maps.get(chosen.rail);
    const cell = {row: chosen.row - view.row, column: chosen.column - view.column};
    if (!map?.matrix.verdicts[cell.row]?.[cell.column]) return;
    map.draw();
    map.canvas.focus();
    map.moveTo(cell);
  }

  side() {
    return this.view.zoom ? ZOOMED : WHOLE;
  }

  /** With too many rails to show, those with the most failures. */
  shownRails() {
    if (this.view.map) return [this.view.map];
    if (this.rails.length <= MOST_MAPS) return this.rails;
    return [...this.rails].sort((a, b) => (b.failed ?? 0) - (a.failed ?? 0)).slice(0, MOST_MAPS);
  }

  /** @param {Partial<View>} changes */
  async change(changes) {
    const {map, row, column, zoom} = this.view = {...this.view, ...changes};
    remember({...railParameters(map, 'map'), row: row === this.start ? '' : `${row}`,
      column: column === this.start ? '' : `${column}`, zoom: zoom ? '1' : ''});
    const focused = document.activeElement?.getAttribute('name');
    await this.show();
    /** @type {HTMLElement | null} */
    const next = this.element.querySelector(focused ? `[name="${focused}"]` : 'canvas');
    next?.focus();
  }

  /**
   * @template {'map' | 'row' | 'column'} Name
   * @param {Name} name
   * @param {string} label
   * @param {[View[Name], string][]} choices
   */
  chooser(name, label, choices) {
    const select = el('select', {
      name,
      'aria-label': label,
      onchange: () => this.change({[name]: choices[select.selectedIndex][0]}),
    }, choices.map(([value, text]) => el('option', {selected: value === this.view[name]}, text)));
    return choices.length > 1 && select;
  }

  drawControls() {
    const hosts = hostsByLeaf(this.sweep, this.view.map?.rail ?? this.sweep.rails[0]);
    const side = this.side();
    /** @param {string} word @returns {[number, string][]} */
    const squares = (word) => Array.from({length: Math.ceil(hosts.length / side)}, (_, i) => [
      i * side, `${word} ${hosts[i * side]} … ${hosts[Math.min(hosts.length, (i + 1) * side) - 1]}`,
    ]);
    const all = this.rails.length > MOST_MAPS ? `The ${MOST_MAPS} worst` : 'Every rail';
    fill(this.controls,
      this.chooser('row', 'Senders', squares('From')),
      this.chooser('column', 'Receivers', squares('To')),
      this.rails.length > 1 && this.chooser('map', 'Rail', [[null, all],
        ...this.rails.map((rail) => /** @type {[Rail, string]} */ ([rail, railName(rail)]))]),
      this.view.zoom &&
        button('Zoom out',
          () => this.change({map: null, row: this.start, column: this.start, zoom: false})));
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
      share: (figure) => reference && (this.ofRates ? figure / reference : reference / figure),
      worst: this.worst,
      passed: isJudged(sweep) ? 'pass' : UNJUDGED,
      arrow: this.ofRates ? '→' : '⇄',
      onChoose: (cell, precise) => {
        if (precise || view.zoom) {
          this.open(rail, matrix, cell);
        } else {
          this.change({map: rail, zoom: true,
            row: square(view.row + cell.row), column: square(view.column + cell.column)});
        }
      },
    };
  }

  /** @param {Rail} rail @param {Matrix} matrix @param {import('./heat_map.js').Cell} cell */
  open(rail, matrix, {row, column}) {
    if (isEmpty(matrix.verdicts[row][column])) return;
    const ends = [[matrix.from_hosts[row], rail.rail], [matrix.to_hosts[column], rail.to_rail]];
    const [from, to] = matrix.turned?.[row][column] ? ends.reverse() : ends;
    remember({...railParameters(rail, 'cell'),
      cell_row: `${this.view.row + row}`, cell_column: `${this.view.column + column}`});
    location.assign(
      href('link', this.sweep.id, {from: from[0], to: to[0], rail: from[1], to_rail: to[1]}));
  }

  /** @param {Rail} rail @returns {Promise<Matrix>} */
  async fetchMatrix({rail, to_rail: other}) {
    const {row, column} = this.view;
    /** @param {string[]} rails @param {number[]} first */
    const tile = (rails, first) => get(`${pathOf('sweeps', this.sweep.id)}/matrix${queryText({
      rail: rails[0], to_rail: rails[1], from_index: `${first[0]}`, to_index: `${first[1]}`,
      size: `${this.side()}`, order: 'leaf',
    })}`, this.signal);
    const matrix = await tile([rail, other], [row, column]);
    if (this.ofRates) return matrix;
    return withRoundTrips(matrix,
      rail === other && row === column ? matrix : await tile([other, rail], [column, row]));
  }

  /** @param {Rail[]} rails */
  drawLegend(rails) {
    const {ofRates, worst, sweep} = this;
    const median = ofRates ? 'the median' : 'the median latency';
    const known = rails.every((rail) => rail.median != null || !rail.links);
    const reference = rails.some(hasOtherReference) ?
      'each rail\'s reference, or its median where none is given' :
      median + (known && hasEnded(sweep) ? '' : ' of the links shown');
    fill(this.legend,
      heatLegend({ofRates, worst, reference, dropped: Boolean(sweep.dropped?.includes('map'))}));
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
    this.drawLegend(rails);
    fill(this.grid,
      rails.map((rail, i) => el('div', {class: 'map'}, mapHeading(rail, this.sweep), parts[i])));
  }
}
