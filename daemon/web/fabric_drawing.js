// The fabric as a picture: a row for each tier, with the suspects marked.
import {el, svg} from './dom.js';
import {layOutFabric} from './fabric_layout.js';
import * as format from './format.js';
import {suspectTitle} from './suspect_terms.js';
import {SIGNS, muted, row} from './widgets.js';

/** @typedef {import('./fabric_layout.js').Box} Box */
/** @typedef {import('./fabric_layout.js').BadLine} BadLine */
/** @typedef {{x: number, y: number, width: number}} Place of a box: the middle of its top */
/** @typedef {[x: number, y: number]} Point */

// In the picture's own pixels.
const WIDTH = 1180;
const WIDEST_SLOT = 230;
const NARROWEST_SLOT = 88;
const USUAL_BOX = 180;
const GAP = 14;
const BOX_HEIGHT = 44;
const ROW_PITCH = 132;
const STUB = 56;
const LINE_HEIGHT = 16;
const LETTER_WIDTH = 7.4;
const PADDING = 16;
const MOST_LINES = 4;
const MOST_NAMES = 12;

const TIERS = [['leaf', 'leaves'], ['spine', 'spines'], ['core', 'cores']];
/** @type {Record<string, string>} */
const SOURCES = {
  lldp: 'LLDP', gateway: 'gateways', trace: 'traces', slurm: 'Slurm\'s topology',
  labels: 'the nodes\' labels',
  plan: 'the cabling plan',
};

/** @param {import('./types.js').Suspect} suspect in a word, where it can be */
const symptom = ({reason}) => (reason.endsWith('blocked') ? 'blocked' :
  /^(below|slow)_/.test(reason) ? 'slow' : format.words(reason));

/** @param {number} count @param {number} tier */
const countOf = (count, tier) =>
  `${format.count(count)} ${(TIERS[tier] ?? ['switch', 'switches'])[Number(count !== 1)]}`;

/** @param {Box} box */
const hostsOf = ({nodes}) => [...new Set(nodes.flatMap(({hosts}) => hosts ?? []))];

/** @param {string} text @param {number} x @param {number} y @param {number} room in pixels */
const label = (text, x, y, room, style = '') =>
  svg('text', {x, y, class: style}, format.shorten(text, Math.floor(room / LETTER_WIDTH)));

/** @param {Box} box what follows its name */
function subtitle({nodes, tier}) {
  const [fault] = nodes.flatMap(({faults}) => faults);
  if (fault) return symptom(fault);
  const rails = [...new Set(nodes.flatMap(({rail}) => rail ?? []))];
  if (rails.length) return rails.length > 1 ? `${rails.length} rails` : `rail ${rails[0]}`;
  return nodes.length > 1 ? `${nodes[0].name} …` : TIERS[tier]?.[0] ?? `tier ${tier}`;
}

/** @param {Box} box @returns {[text: string, style: string][]} what is plugged into a leaf */
function footnotes(box) {
  const suspects = [...new Set(box.nodes.flatMap(({ports}) => ports))];
  const hosts = hostsOf(box);
  const marked = suspects.flatMap(({scope, endpoints}) => {
    const end = endpoints.find(({host}) => hosts.includes(host ?? '')) ?? endpoints[0];
    return [`${SIGNS.bad} ${scope === 'rail' ? `Rail ${end.rail}` : end.host}`,
      {cabling: 'miscabled', host: 'every port', rail: 'every host'}[scope] ?? format.port(end)];
  });
  const plain = hosts.length <= MOST_LINES && !marked.length ? hosts :
    [format.plural(hosts.length, 'host')];
  const bad = marked.length < MOST_LINES ? marked :
    [`${SIGNS.bad} ${format.plural(suspects.length, 'suspect')}`];
  return [...plain, ...bad].map((text, index) => [text, index < plain.length ? 'note' : 'marked']);
}

/** @param {Box} box */
function tooltip(box) {
  const suspects = new Set(box.nodes.flatMap(({faults, ports}) => [...faults, ...ports]));
  const hosts = hostsOf(box);
  return [format.names(box.nodes.map(({name}) => name), MOST_NAMES),
    hosts.length && `Hosts: ${format.names(hosts, MOST_NAMES)}`,
    ...[...suspects].slice(0, MOST_NAMES).map(suspectTitle)].filter(Boolean).join('\n');
}

/** @param {Box} box @param {Place} place */
function drawBox(box, {x, y, width}) {
  const {nodes, tier} = box;
  const faulty = nodes.some(({faults}) => faults.length);
  const name = nodes.length > 1 ? countOf(nodes.length, tier) : nodes[0].name;
  const sheets = nodes.length > 1 ? [4, 0] : [0];
  return svg('g', {class: `switch ${faulty ? 'faulty' : box.marked ? 'near' : ''}`},
    svg('title', {}, tooltip(box)),
    sheets.map((shift) => svg('rect',
      {x: x - width / 2 + shift, y: y + shift, width, height: BOX_HEIGHT, rx: 7})),
    label(faulty ? `${SIGNS.bad} ${name}` : name, x, y + 19, width - 4, 'name'),
    label(subtitle(box), x, y + 35, width, 'note'),
    tier === 0 && footnotes(box).map(([text, style], index) =>
      label(text, x, y + BOX_HEIGHT + 22 + index * LINE_HEIGHT, width + GAP, style)));
}

/** @param {Place} from @param {Place} to @returns {Point[]} where a line leaves each of them */
const endsOf = (from, to) => [[from, to], [to, from]].map(
  ([own, other]) => [own.x, own.y + (other.y > own.y ? BOX_HEIGHT : 0)]);

/** @param {Point[]} ends between switches of one tier, it arches over them */
function pathBetween([[x1, y1], [x2, y2]]) {
  return `M${x1} ${y1}${y1 === y2 ? `Q${(x1 + x2) / 2} ${y1 - STUB}` : 'L'} ${x2} ${y2}`;
}

/** @param {Point} tip @param {Point} tail */
function arrowHead([x, y], [tailX, tailY]) {
  const degrees = Math.atan2(y - tailY, x - tailX) * 180 / Math.PI;
  return svg('path',
    {class: 'head', d: 'M0 0l-13 6v-12z', transform: `translate(${x} ${y}) rotate(${degrees})`});
}

/** @param {BadLine} line @param {(box: Box) => Place} placeOf @param {boolean} labelled */
function drawBadLine({from, to, suspect, both, inward}, placeOf, labelled) {
  const start = placeOf(from);
  /** @type {Point[]} */
  const ends = to && to !== from ? endsOf(start, placeOf(to)) :
    [[start.x, start.y], [start.x, start.y - STUB]];
  const [near, far] = ends;
  const text = `${SIGNS.bad} ${symptom(suspect)}`;
  const width = text.length * LETTER_WIDTH + PADDING;
  const x = Math.min(Math.max((near[0] + far[0]) / 2, width / 2), WIDTH - width / 2);
  const y = to ? (near[1] + far[1]) / 2 : far[1] - 12;
  return svg('g', {class: `bad-link ${to ? '' : 'open'}`},
    svg('title', {}, suspectTitle(suspect)), svg('path', {d: pathBetween(ends)}),
    (both || !inward) && arrowHead(far, near), (both || inward) && arrowHead(near, far),
    labelled && [svg('rect', {x: x - width / 2, y: y - 10, width, height: 20, rx: 10}),
      svg('text', {x, y: y + 4}, text)]);
}

/**
 * A suspect's name is shown whole, as far as the others can make room.
 * @param {Box[]} boxes
 * @param {number} y
 * @returns {[Box, Place][]}
 */
function placeRow(boxes, y) {
  const even = Math.min(WIDTH / boxes.length, WIDEST_SLOT);
  const wishes = boxes.map(({nodes, marked}) => (marked && nodes.length === 1 ?
    (nodes[0].name.length + 2) * LETTER_WIDTH + PADDING + GAP : 0));
  const wide = wishes.filter((wish) => wish > even);
  const wished = wide.reduce((sum, wish) => sum + wish, 0);
  const others = boxes.length - wide.length;
  const granted = Math.min(wished, WIDTH - others * NARROWEST_SLOT);
  const rest = Math.min((WIDTH - granted) / Math.max(others, 1), WIDEST_SLOT);
  let right = (WIDTH - granted - others * rest) / 2;
  return boxes.map((box, index) => {
    const slot = wishes[index] > even ? wishes[index] * granted / wished : rest;
    right += slot;
    const width = Math.min(slot, Math.max(wishes[index], USUAL_BOX + GAP)) - GAP;
    return [box, {x: right - slot / 2, y, width}];
  });
}

/** @param {import('./types.js').Fabric} fabric @param {import('./types.js').Suspect[]} suspects */
function picture(fabric, suspects) {
  const {rows, lines, badLines} = layOutFabric(fabric, suspects);
  const overhang = badLines.some(({from, to}) => !to && rows[0].includes(from)) ||
    lines.some(({lower, upper}) => lower.tier === upper.tier);
  const top = overhang ? STUB + 24 : 2;
  const places = new Map(rows.flatMap((boxes, level) => placeRow(boxes, top + level * ROW_PITCH)));
  /** @param {Box} box */
  const placeOf = (box) => /** @type {Place} */ (places.get(box));
  const notes = Math.max(...rows[rows.length - 1].map((box) => footnotes(box).length));
  const height = top + (rows.length - 1) * ROW_PITCH + BOX_HEIGHT + 12 + notes * LINE_HEIGHT;
  const named = suspects.filter(({switches}) => switches?.length).slice(0, MOST_NAMES);
  return svg('svg', {
    viewBox: `0 0 ${WIDTH} ${height}`,
    role: 'img',
    'aria-label': ['The switches, tier by tier', ...named.map(suspectTitle)].join('. '),
  },
  lines.filter(({lower, upper}) => lower !== upper).map(({lower, upper, links}) => svg('path', {
    class: links > 1 ? 'link several' : 'link',
    d: pathBetween(endsOf(placeOf(lower), placeOf(upper))),
  })),
  [...places].map(([box, place]) => drawBox(box, place)),
  badLines.map((line, index) =>
    drawBadLine(line, placeOf, !line.to || line.suspect !== badLines[index + 1]?.suspect)));
}

/** @param {import('./types.js').Coverage} coverage */
const coverageText = ({ports, ports_covered: tested, uplinks, uplinks_covered: crossed}) =>
  `The sweep covers ${format.count(tested)} of ${format.plural(ports, 'port')}${uplinks === null ?
    '' : ` and ${format.count(crossed)} of ${format.plural(uplinks, 'known uplink')}`}. `;

/**
 * It has no listeners, so a live page may refill it.
 * @param {import('./types.js').Fabric | null | undefined} fabric
 * @param {import('./types.js').Suspect[]} suspects
 * @param {import('./types.js').Coverage | null} [coverage] a sweep's
 */
export function fabricCard(fabric, suspects, coverage) {
  if (!fabric?.switches.length) return null;
  const tiers = [...new Set(fabric.switches.map(({tier}) => tier))].sort((a, b) => a - b);
  const counts = tiers.map(
    (tier) => countOf(fabric.switches.filter((each) => each.tier === tier).length, tier));
  const sources = fabric.sources.map((source) => SOURCES[source] ?? source);
  return el('section', {class: 'card', 'aria-label': 'Fabric'},
    row(el('h2', {}, 'Fabric'), muted(`${counts.join(', ')} · known from ${sources.join(', ')}`)),
    el('div', {class: 'fabric'}, picture(fabric, suspects)),
    (coverage || tiers.length === 1) && muted(coverage && coverageText(coverage),
      tiers.length === 1 && 'What joins the leaves is not known.'));
}
