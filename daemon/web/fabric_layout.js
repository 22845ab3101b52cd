// Which boxes and lines stand for a fabric. A suspect's switches keep a box each, and the others
// are folded together, as little as lets a tier fit in one row.

/** @typedef {import('./types.js').Fabric} Fabric */
/** @typedef {import('./types.js').Suspect} Suspect */

/**
 * @typedef {import('./types.js').Switch & {pod: number, faults: Suspect[], ports: Suspect[],
 *     onBadUplink: boolean}} Node `faults` name the switch itself, and `ports` what is plugged into
 *     it. A pod is all that is joined without going above the switch's tier, or above the spines.
 */
/** @typedef {{nodes: Node[], tier: number, marked: boolean}} Box */
/** @typedef {{lower: Box, upper: Box, links: number}} Line */
/**
 * @typedef {{from: Box, to: Box | null, suspect: Suspect, both: boolean, inward: boolean}} BadLine
 *     `to` is null where only one end is known; `inward` is towards `from`
 */

const MOST_BOXES = 10;
/** Of the boxes in a row, those that suspects may take. */
const MOST_SUSPECT_BOXES = 6;

const byName = new Intl.Collator('en', {numeric: true}).compare;

/** @param {Node} node from 3, for a switch that is a suspect, down to 0 */
const urgency = ({faults, onBadUplink, ports}) =>
  (faults.length ? 3 : onBadUplink ? 2 : Math.min(ports.length, 1));

/** @param {Fabric} fabric @returns {number[]} for each switch, the first of its pod */
function findPods({switches, links}) {
  const first = switches.map((_, index) => index);
  /** @param {number} index */
  const root = (index) => {
    while (first[index] !== index) index = first[index] = first[first[index]];
    return index;
  };
  const pods = [...first];
  const top = switches.reduce((most, {tier}) => Math.max(most, tier), 1);
  for (let level = 1; level <= top; level++) {
    for (const ends of links.filter(([, upper]) => Math.max(switches[upper].tier, 1) === level)) {
      const roots = ends.map(root);
      first[Math.max(...roots)] = Math.min(...roots);
    }
    switches.forEach(({tier}, index) => {
      if (Math.max(tier, 1) === level) pods[index] = root(index);
    });
  }
  return pods;
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => unknown} keyOf
 * @returns {Item[][]} in the order of their first items
 */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** @param {Node[]} nodes of one tier, in order @param {Set<number>} badPods */
function foldRow(nodes, badPods) {
  const alone = new Set(nodes.filter(urgency).sort((a, b) => urgency(b) - urgency(a))
    .slice(0, MOST_SUSPECT_BOXES));
  /** @type {((node: Node) => unknown)[]} finest first */
  const foldings = [
    (node) => node,
    ({pod, rail}) => `${pod} ${rail}`,
    ({pod}) => pod,
    ({pod, rail}) => (badPods.has(pod) ? pod : `rail ${rail}`),
    ({pod}) => badPods.has(pod) && pod,
    () => '',
  ];
  /** @type {Node[][]} */
  let groups = [];
  for (const keyOf of foldings) {
    // A suspect must never hide among the healthy.
    groups = groupBy(nodes,
      (node) => (alone.has(node) ? node : urgency(node) ? 'suspects' : keyOf(node)));
    if (groups.length <= MOST_BOXES + Math.min(alone.size, 2)) break;
  }
  return groups;
}

/**
 * A switch that answers no trace is in no map, but the suspect tells its neighbours.
 * @param {Fabric} fabric
 * @param {Suspect[]} suspects
 * @returns {[Fabric, Suspect[]]} with a switch for each such suspect
 */
function addSilentSwitches(fabric, suspects) {
  const [switches, links] = [[...fabric.switches], [...fabric.links]];
  const named = suspects.map((suspect) => {
    if (suspect.scope !== 'switch' || suspect.switches?.length) return suspect;
    const neighbours = (suspect.uplinks ?? []).map(({from, to}) =>
      switches.findIndex(({name}) => name === (from ?? to))).filter((index) => index >= 0);
    if (!neighbours.length) return suspect;
    const earlier = switches.length - fabric.switches.length;
    const name = `unknown switch${earlier ? ` ${earlier + 1}` : ''}`;
    const tier = Math.min(...neighbours.map((index) => switches[index].tier)) + 1;
    const own = switches.push({name, tier}) - 1;
    links.push(...neighbours.map((index) => (switches[index].tier > tier ? [own, index] :
      [index, own])));
    return {...suspect, switches: [name], uplinks: []};
  });
  return [{...fabric, switches, links}, named];
}

/** @param {Suspect} suspect of an uplink @param {Map<string, Box>} boxOf @returns {BadLine[]} */
function badLinesOf(suspect, boxOf) {
  const {direction, switches: [first] = [], uplinks = []} = suspect;
  const ends = uplinks.length ? uplinks : [{from: first, to: null}];
  return ends.flatMap(({from, to}) => {
    const [near, far] = to === first || !from ? [to, from] : [from, to];
    const box = boxOf.get(near ?? '');
    return box ? [{from: box, to: boxOf.get(far ?? '') ?? null, suspect, both: direction === 'both',
      inward: uplinks.length ? near !== from : direction === 'receive'}] : [];
  });
}

/**
 * @param {Fabric} known
 * @param {Suspect[]} given
 * @returns {{rows: Box[][], lines: Line[], badLines: BadLine[]}} the leaves' row comes last
 */
export function layOutFabric(known, given) {
  const [fabric, suspects] = addSilentSwitches(known, given);
  const pods = findPods(fabric);
  /** @type {Node[]} */
  const nodes = fabric.switches.map(
    (each, index) => ({...each, pod: pods[index], faults: [], ports: [], onBadUplink: false}));
  const named = new Map(nodes.map((node) => [node.name, node]));
  for (const suspect of suspects.filter(({scope}) => scope !== 'group')) {
    const names = [...suspect.switches ?? [],
      ...(suspect.uplinks ?? []).flatMap(({from, to}) => [from, to])];
    for (const node of new Set(names.flatMap((name) => named.get(name ?? '') ?? []))) {
      if (suspect.scope === 'uplink') node.onBadUplink = true;
      else (suspect.scope === 'switch' ? node.faults : node.ports).push(suspect);
    }
  }

  const badPods = new Set(nodes.filter(urgency).map(({pod}) => pod));
  const inPods = nodes.some(({tier}) => tier > 0);
  const ordered = [...nodes].sort((a, b) => b.tier - a.tier || (inPods ? a.pod - b.pod : 0) ||
    byName(a.rail ?? '', b.rail ?? '') || byName(a.name, b.name));
  const rows = groupBy(ordered, ({tier}) => tier).map((row) => foldRow(row, badPods).map(
    (group) => ({nodes: group, tier: group[0].tier, marked: group.some(urgency)})));

  const boxes = rows.flat();
  const boxOf = new Map(boxes.flatMap((box) => box.nodes.map(({name}) => [name, box])));
  const joined = fabric.links.map(
    (ends) => ends.map((index) => /** @type {Box} */ (boxOf.get(nodes[index].name))));
  const lines = groupBy(joined, (ends) => ends.map((box) => boxes.indexOf(box)).join())
    .map((same) => ({lower: same[0][0], upper: same[0][1], links: same.length}));
  const badLines = suspects.filter(({scope}) => scope === 'uplink').flatMap(
    (each) => badLinesOf(each, boxOf));
  return {rows, lines, badLines};
}
