// This host: its findings, its ports and its latest tests.
import {href} from './address.js';
import {get} from './api.js';
import {el, fill, refill} from './dom.js';
import * as format from './format.js';
import {keepFresh} from './refresh.js';
import {noTests, testTable} from './test_list.js';
import {
  badge, buttonLink, card, empty, facts, faultNotice, folded, heading, muted, problemNotice, stack,
  table,
} from './widgets.js';

/** @typedef {import('./types.js').Host} Host */
/** @typedef {import('./types.js').Port} Port */

const LINK_LAYERS = {infiniband: 'InfiniBand', roce: 'RoCE', iwarp: 'iWARP', efa: 'EFA'};

/** @param {Port} port */
function addresses(port) {
  const ips = new Set(port.gids.map((gid) => gid.ip).filter((ip) => ip && !ip.startsWith('fe80')));
  return [port.lid && `LID ${port.lid}`, ...ips].filter(Boolean).join(', ') || format.NONE;
}

/** @param {Host} host */
function portTable(host) {
  const ports = host.devices.flatMap(({ports, pcie}) => ports.map((port) => ({...port, pcie})));
  if (!ports.length) return empty('No RDMA ports', 'A device shows here as soon as it appears.');
  return table(ports, [
    ['Port', (port) => el('b', {}, format.port(port))],
    ['State', ({state}) => badge(state === 'active' ? 'good' : 'bad', format.words(state))],
    ['Rail', (port) => (port.excluded ? muted('excluded') : port.rail)],
    ['Link', (port) => LINK_LAYERS[port.link_layer]],
    ['Address', addresses, 'prose'],
    ['Rate', (port) => format.rate(port.link_bits_per_s), 'number'],
    ['MTU', (port) => String(port.mtu ?? format.NONE), 'number'],
    ['PCIe', ({pcie}) => (pcie ? `${pcie.gt_per_s ?? '?'} GT/s ×${pcie.width ?? '?'}` :
      format.NONE), 'number'],
    ['NUMA node', (port) => format.count(port.numa_node), 'number'],
    ['Action', (port) => port.state === 'active' && !port.excluded && el('a', {
      href: href('new-test', '', {'local.device': port.device, 'local.port': String(port.port)}),
    }, 'Test this port'), 'number'],
  ]);
}

/** @param {Host} host */
const counters = (host) => host.devices.flatMap((device) => device.ports).flatMap((port) => {
  const raised = Object.entries(port.counters).filter(([, total]) => total > 0);
  return raised.length ? [el('h3', {}, format.port(port)),
    facts(raised.map(([name, total]) => [name, format.count(total)]))] : [];
});

/** @param {Host} host */
function health({findings}) {
  if (!findings.length) return badge('good', 'no findings');
  return badge(findings.some(({severity}) => severity === 'error') ? 'bad' : 'unsure',
    format.plural(findings.length, 'finding'));
}

/** @param {Host} host */
function hostHeading(host) {
  const memlock = host.memlock.allowed_bytes;
  return heading(host.host, {
    status: health(host),
    about: `rdmabenchd ${host.version} · ` +
      `locked memory ${memlock === null ? 'unlimited' : `up to ${format.bytes(memlock)}`}`,
    actions: host.read_only ? muted('The token is read-only') :
      [buttonLink('New sweep', '#/new-sweep'), buttonLink('New test', '#/new-test', true)],
  });
}

/** @param {import('./types.js').Visit} visit */
export async function hostPage({root, signal}) {
  const [trouble, top, findings, ports, tests, raised] = Array.from({length: 6}, () => stack());
  const fold = folded('Counters above zero', raised);
  const read = async () => {
    // A broken history must not hide the finding that explains it.
    const latest = get('v1/tests?limit=5', signal).then(
      (page) => (page.tests.length ? testTable(page.tests) : noTests()), problemNotice);
    /** @type {Host} */
    const host = await get('v1/host', signal);
    refill(top, hostHeading(host));
    refill(findings, [...host.findings].sort((a, b) => a.severity.localeCompare(b.severity)).map(
      (found) => faultNotice(found.severity === 'error' ? 'bad' : 'unsure', found)));
    refill(ports, portTable(host));
    refill(raised, counters(host));
    fold.hidden = !raised.hasChildNodes();
    refill(tests, await latest);
  };
  await read();
  fill(root, trouble, top, findings, card('Ports', ports), card('Latest tests', tests), fold);
  keepFresh(read, trouble, signal);
}
