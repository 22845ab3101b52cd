// The fleet's suspects of now, each with a button for the sweep that would confirm it.
import {href} from './address.js';
import {get, post} from './api.js';
import {el, fill, refill} from './dom.js';
import {TONES, portHref} from './fleet_terms.js';
import * as format from './format.js';
import {OPEN_SUSPECTS, isInFabric, suspectPlaces, suspectTitle} from './suspect_terms.js';
import {endpointName} from './sweep_terms.js';
import {muted, notice, problemNotice, row, stack} from './widgets.js';

/** @typedef {import('./types.js').FleetSuspect} FleetSuspect */

const MOST_FOLDED = 200;

/** @param {NonNullable<FleetSuspect['confirm']>} sweep */
function whatItRuns({hosts, rails, test: {kind, duration_s: duration}}) {
  return `Runs a ${kind} test${duration ? ` of ${format.seconds(duration)}` : ''} between each ` +
    `pair of ${hosts.join(', ')}, on ${rails ? `rail ${rails.join(', ')}` : 'every rail'}.` +
    (kind === 'bandwidth' ? ' It fills those links, and slows any job on them.' : '');
}

export class SuspectList {
  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.signal = signal;
    /** @type {FleetSuspect[]} */
    this.suspects = [];
    this.readOnly = false;
    this.starting = false;
    this.report = stack();
    this.open = el('div', {class: 'stack suspects'});
    this.rest = el('div', {class: 'stack suspects'});
    this.summary = el('summary');
    this.fold = el('details', {class: 'card'}, this.summary, this.rest);
    this.element = el('section', {
      class: 'stack suspects',
      'aria-label': 'Suspects',
      onclick: (/** @type {Event} */ {target}) =>
        target instanceof HTMLButtonElement && this.confirm(target.value),
    }, this.report, this.open, this.fold);
    // The page does not wait for this, since a hung device can hold up /v1/host.
    get('v1/host', signal).then((host) => {
      this.readOnly = host.read_only;
      this.show(this.suspects);
    }, () => null);
  }

  /** @param {string} id a suspect's */
  async confirm(id) {
    const body = this.suspects.find((suspect) => suspect.id === id)?.confirm;
    if (!body) return;
    this.starting = true;
    this.show(this.suspects);
    fill(this.report);
    try {
      const sweep = await post('v1/sweeps', body);
      if (!this.signal.aborted) location.assign(href('sweeps', sweep.id));
    } catch (error) {
      fill(this.report, problemNotice(error));
      this.report.scrollIntoView({block: 'nearest'});
    }
    this.starting = false;
    this.show(this.suspects);
  }

  /** @param {FleetSuspect} suspect */
  draw(suspect) {
    const {id, severity, since, scope, endpoints, evidence, confirm} = suspect;
    const ports = ['host', 'rail'].includes(scope) || isInFabric(suspect) ? [] : endpoints;
    const made = notice(TONES[severity], suspectTitle(suspect), evidence.detail);
    made.removeAttribute('role');
    made.append(suspectPlaces(suspect));
    made.append(row(el('b', {}, format.capital(severity)), `since ${format.time(since)}`,
      ...ports.map((end) => el('a', {href: portHref(end)}, `See ${endpointName(end)}`))));
    if (confirm) {
      made.append(el('div', {class: 'confirm row'},
        el('button', {type: 'button', value: id, disabled: this.readOnly || this.starting},
          'Confirm with a sweep'),
        muted(this.readOnly && 'The read-only token cannot start it. ', whatItRuns(confirm))));
    }
    return made;
  }

  /** @param {FleetSuspect[]} suspects */
  show(suspects) {
    this.suspects = suspects;
    const drawn = suspects.slice(0, OPEN_SUSPECTS + MOST_FOLDED).map((each) => this.draw(each));
    const leftOut = suspects.length - drawn.length;
    refill(this.rest, drawn.splice(OPEN_SUSPECTS),
      leftOut > 0 && muted(`And ${format.count(leftOut)} more; rdmabench fleet lists them all.`));
    refill(this.open, drawn);
    refill(this.summary, format.plural(suspects.length - OPEN_SUSPECTS, 'more suspect'));
    this.fold.hidden = suspects.length <= OPEN_SUSPECTS;
    this.element.hidden = !suspects.length;
  }
}
