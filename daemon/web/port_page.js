// One port of the fleet: its loss and round trips over time, and its peers.
import {backTo, queryText, remember} from './address.js';
import {get} from './api.js';
import {Chart} from './chart.js';
import {el, fill, refill} from './dom.js';
import {TONES, hrefOn, portHref, statusBadge} from './fleet_terms.js';
import * as format from './format.js';
import {keepFresh} from './refresh.js';
import {decades, linear, times} from './scale.js';
import {
  badge, button, buttonLink, card, columns, heading, muted, notice, row, stack, table, tile, tiles,
} from './widgets.js';

/** @typedef {import('./types.js').PortReport} PortReport */
/** @typedef {import('./types.js').MeshPort} MeshPort */
/** @typedef {import('./types.js').Loss} Loss */
/** @typedef {import('./chart.js').Point} Point */
/** @typedef {'send_loss_ratio' | 'receive_loss_ratio' | 'p50_ns' | 'p99_ns'} Member */

/** @type {{name: 'recent' | 'day', title: string, ms: number}[]} */
const SPANS = [
  {name: 'recent', title: '10 minutes', ms: 600e3}, {name: 'day', title: '24 hours', ms: 86400e3},
];
/** So that a port without loss does not get an axis up to 100%. */
const LEAST_LOSS_AXIS = 0.001;
/** @type {Record<string, import('./widgets.js').Tone>} */
const PEER_TONES = {passing: 'good', failing: 'bad', unknown: 'unknown'};

/** @param {PortReport} report */
const portHeading = ({host, port}) => heading(`${host} ${format.port(port)}`, {
  status: statusBadge(port.status),
  about: `${port.rail === null ? 'No rail' : `Rail ${port.rail}`} · ` +
    format.plural(port.peers.length, 'peer'),
  actions: [buttonLink('← The fleet', backTo('fleet', '')),
    buttonLink('Its host\'s dashboard', hrefOn(host, '#/host'))],
});

/** @param {string} label @param {Loss} short @param {Loss} long */
const lossTile = (label, short, long) => tile(label, format.percent(short.loss_ratio),
  `${format.count(long.lost)} of ${format.count(long.probes)} lost in 10 minutes`);

/** @param {MeshPort} port */
const portTiles = ({short, long}) => tiles(
  lossTile('Loss in sending, last 30 s', short.send, long.send),
  lossTile('Loss in receiving, last 30 s', short.receive, long.receive),
  tile('Median round trip, last 30 s', format.nanoseconds(short.round_trip?.p50_ns),
    `99th percentile ${format.nanoseconds(short.round_trip?.p99_ns)}`));

/** @param {MeshPort} port */
const uncountedNote = ({peers}) => peers.some(
  ({status, short}) => status === 'failing' && !short.send.lost && !short.receive.lost) &&
  muted('A probe counts as lost once a later one arrives, so these figures leave out what a ' +
    'blocked link is losing now.');

/** @param {Loss} short @param {Loss} long */
const lossCell = (short, long) =>
  [format.percent(short.loss_ratio), muted(` (${format.percent(long.loss_ratio)})`)];

/** @param {MeshPort} port */
function peerTable({peers}) {
  if (!peers.length) return muted('This port probes no peer.');
  const split = peers.some(({short}) => short.wire);
  /**
   * @param {string} title
   * @param {'round_trip' | 'wire' | 'responder' | 'prober'} part
   * @returns {import('./widgets.js').Column<MeshPort['peers'][0]>}
   */
  const median = (title, part) =>
    [title, ({short}) => format.nanoseconds(short[part]?.p50_ns), 'number'];
  return [table(peers, [
    ['Peer', (peer) => el('a', {href: portHref(peer)}, `${peer.host} ${format.port(peer)}`)],
    ['Link', ({status}) => badge(PEER_TONES[status], status)],
    ['Loss to it', ({short, long}) => lossCell(short.send, long.send), 'number'],
    ['Loss from it', ({short, long}) => lossCell(short.receive, long.receive), 'number'],
    median('Round trip', 'round_trip'),
    split && median('Wire', 'wire'),
    split && median('Responder', 'responder'),
    split && median('Prober', 'prober'),
    ['Clock', ({clock}) => (clock ? {nic: 'NIC', host: 'host'}[clock] : format.NONE)],
  ]), muted('Figures are of the last 30 s, and in brackets of 10 minutes. Times are medians. ',
    'A round trip includes waking a thread on each host. ',
    'It is split into wire, responder and prober only where both NICs stamp their completions.')];
}

/** The two charts, which share their span of time. */
class PortCharts {
  /** @param {URLSearchParams} query holds the span */
  constructor(query) {
    this.span = SPANS.find(({name}) => name === query.get('span')) ?? SPANS[0];
    /** @type {PortReport | null} */
    this.report = null;
    /** @type {import('./chart.js').Axis} */
    const x = {
      format: format.time,
      label: format.hourAndMinute,
      scaler: (values, most) => times(values, most, this.span.ms),
    };
    this.loss = new Chart('Loss over time', {
      x,
      y: {
        format: format.percent,
        scaler: (values, most) => linear([...values, LEAST_LOSS_AXIS], most),
      },
    });
    this.trips = new Chart('Round trips over time',
      {x, y: {format: format.nanoseconds, scaler: decades}});
    this.buttons = SPANS.map((span) => button(span.title, () => {
      this.span = span;
      remember({span: span.name});
      if (this.report) this.show(this.report);
    }));
    this.note = muted();
    this.element = stack(row(this.buttons, this.note),
      columns(card('Loss', this.loss.element), card('Round trips', this.trips.element)));
  }

  /** @param {PortReport} report */
  show(report) {
    this.report = report;
    const {step_s: step, points} = report[this.span.name];
    /** @param {string} name @param {Member} member @param {boolean} second */
    const series = (name, member, second) => ({
      name,
      colour: second ? 'reverse' : 'forward',
      dashed: second,
      reach: step * 1500,
      points: /** @type {Point[]} */ (points.filter((point) => point[member] !== null)
        .map((point) => [Date.parse(point.time), point[member]])),
    });
    this.loss.show([series('sending', 'send_loss_ratio', false),
      series('receiving', 'receive_loss_ratio', true)]);
    this.trips.show([series('median', 'p50_ns', false), series('99th percentile', 'p99_ns', true)]);
    refill(this.note, `Each point covers ${format.seconds(step)}. `, points.length ?
      'Nothing was measured in a gap, or before the daemon started.' : 'There is none yet.');
    this.buttons.forEach(
      (each, i) => each.setAttribute('aria-pressed', String(SPANS[i] === this.span)));
  }
}

/** @param {import('./types.js').Visit} visit */
export async function portPage({root, query, signal}) {
  const which = Object.fromEntries(['host', 'device', 'port'].map((key) => [key, query.get(key)]));
  const [trouble, top, peers] = [stack(), stack(), stack()];
  const charts = new PortCharts(query);
  const read = async () => {
    /** @type {PortReport} */
    const report = await get(`v1/fleet/port${queryText(which)}`, signal);
    const {status, detail} = report.port;
    refill(top, portHeading(report),
      detail && notice(status === 'ok' ? 'plain' : TONES[status], format.capital(status), detail),
      portTiles(report.port), uncountedNote(report.port));
    refill(peers, peerTable(report.port));
    charts.show(report);
  };
  await read();
  fill(root, trouble, top, charts.element, card('Peers', peers));
  keepFresh(read, trouble, signal);
}
