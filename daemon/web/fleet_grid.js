// Hosts by rails, a page at a time. The worst hosts come first, so a fault is on the first page.
import {remember} from './address.js';
import {el, refill} from './dom.js';
import {STATUSES, TONES, portHref, statusBadge} from './fleet_terms.js';
import * as format from './format.js';
import {isInFabric} from './suspect_terms.js';
import {endpointName} from './sweep_terms.js';
import {SIGNS, button, muted, row, stack} from './widgets.js';

/** @typedef {import('./types.js').Fleet} Fleet */
/** @typedef {import('./types.js').FleetHost} FleetHost */
/** @typedef {import('./types.js').FleetPort} FleetPort */
/** @typedef {Map<string, string>} Reasons by the port's name */

const PAGE_HOSTS = 32;

/** @param {FleetPort} port */
const isUnused = ({status, peers}) => status === 'ok' && !peers;

/** @param {FleetPort} port @param {string} [reason] of the suspect that names it */
function portText(port, reason) {
  if (isUnused(port)) return 'not in use';
  if (port.status === 'ok') return port.p50_ns === null ? 'ok' : format.nanoseconds(port.p50_ns);
  const loss = Math.max(port.send_loss_ratio ?? 0, port.receive_loss_ratio ?? 0);
  if (reason === 'loss' && loss) return `${format.percent(loss)} lost`;
  return format.words(reason ?? port.status);
}

/** @param {FleetHost} host @param {FleetPort} port @param {Reasons} reasons */
function portCell({host}, port, reasons) {
  const tone = isUnused(port) ? 'plain' : TONES[port.status];
  const name = endpointName({...port, host});
  const text = portText(port, reasons.get(name));
  return el('a', {
    class: `cell ${tone}`,
    href: portHref({...port, host}),
    title: [name, port.detail].filter(Boolean).join(': '),
    'aria-label': `${name}: ${port.status}, ${text}`,
  }, `${SIGNS[tone]} ${text}`);
}

/** @param {FleetHost} host @param {(string | null)[]} rails @param {Reasons} reasons */
function hostRow(host, rails, reasons) {
  const cells = rails.map((rail) => {
    const ports = host.ports.filter((port) => port.rail === rail);
    return el('td', {}, ports.length ? ports.map((port) => portCell(host, port, reasons)) :
      muted(format.NONE));
  });
  return el('tr', {}, el('th', {scope: 'row'}, host.host),
    el('td', {title: host.detail}, statusBadge(host.status)),
    host.ports.length ? cells :
      el('td', {class: 'prose muted', colspan: rails.length || 1}, host.detail));
}

/** @param {FleetHost[]} hosts @param {Fleet} fleet */
function gridTable(hosts, {rails: named, suspects}) {
  // The worst suspect is first, and is the one to keep.
  const reasons = new Map(suspects.filter((each) => !isInFabric(each)).reverse().flatMap(
    ({endpoints, reason}) => endpoints.map((end) => [endpointName(end), reason])));
  const railless = hosts.some(({ports}) => ports.some(({rail}) => rail === null));
  const rails = railless ? [...named, null] : named;
  const titles = rails.map((rail) => (rail === null ? 'No rail' : `Rail ${rail}`));
  return el('table', {class: 'ports'},
    el('thead', {}, el('tr', {},
      ['Host', 'Status', ...titles].map((title) => el('th', {scope: 'col'}, title)))),
    el('tbody', {}, hosts.map((host) => hostRow(host, rails, reasons))));
}

export class FleetGrid {
  /** @param {Fleet} fleet @param {URLSearchParams} query holds the search and the page */
  constructor(fleet, query) {
    this.fleet = fleet;
    this.page = Math.max(1, Math.trunc(Number(query.get('page'))) || 1);
    this.search = el('input', {
      name: 'find', type: 'search', value: query.get('find'), placeholder: 'Find a host',
      'aria-label': 'Find a host', spellcheck: 'false', oninput: () => this.turnTo(1),
    });
    this.table = el('div', {class: 'scroll'});
    this.previous = button('Previous page', () => this.turnTo(this.page - 1));
    this.next = button('Next page', () => this.turnTo(this.page + 1));
    this.place = muted();
    this.controls = row(this.search, this.previous, this.next, this.place);
    this.element = stack(this.controls, this.table, muted(
      `${SIGNS.good} ok, with its median round trip · ${SIGNS.unsure} warning · ` +
      `${SIGNS.bad} critical · ${SIGNS.unknown} unknown · ${format.NONE} no port. ` +
      'Figures are of the last 30 s.'));
  }

  /** @param {number} page */
  turnTo(page) {
    this.page = page;
    remember({find: this.search.value, page: page > 1 ? String(page) : null});
    this.show(this.fleet);
  }

  /** @param {Fleet} fleet */
  show(fleet) {
    this.fleet = fleet;
    const wanted = this.search.value.trim().toLowerCase();
    const hosts = fleet.hosts.filter(({host}) => host.toLowerCase().includes(wanted))
      .sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
    const pages = Math.ceil(hosts.length / PAGE_HOSTS) || 1;
    this.page = Math.min(this.page, pages);
    const first = (this.page - 1) * PAGE_HOSTS;
    const shown = hosts.slice(first, first + PAGE_HOSTS);
    refill(this.table, shown.length > 0 && gridTable(shown, fleet));
    refill(this.place, !shown.length ? 'No host matches' :
      `${format.count(first + 1)} to ${format.count(first + shown.length)} of ` +
      `${format.plural(hosts.length, 'host')}, worst first`);
    this.previous.disabled = this.page === 1;
    this.next.disabled = this.page === pages;
    this.controls.hidden = fleet.hosts.length <= PAGE_HOSTS && !this.search.value;
  }
}
