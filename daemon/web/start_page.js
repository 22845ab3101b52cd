// Starting a test, a sweep or an acceptance.
import {get} from './api.js';
import {askedOf} from './asked.js';
import {el, fill} from './dom.js';
import {toTexts} from './request_text.js';
import {startForm} from './start_form.js';
import {heading, notice} from './widgets.js';

/** @typedef {import('./types.js').Visit} Visit */
/** @typedef {import('./types.js').Schema} Schema */

const TOPOLOGY_HELP = 'ibnetdiscover with dump_fts, Slurm\'s topology, or a cabling plan in CSV; ' +
  'by default the config\'s';

/**
 * The form's first values are those of the address, over what the job that `like` names was asked.
 * @param {Visit} visit
 * @param {Omit<import('./start_form.js').Plan, 'host'>} plan
 * @param {string} title
 * @param {(host: string) => string} about
 */
async function showForm({root, query, signal}, plan, title, about) {
  /** @type {import('./types.js').Host} */
  const host = await get('v1/host', signal);
  const like = query.get('like');
  const earlier = like ? await askedOf(plan.collection, like, host, signal) : null;
  const texts = {
    ...plan.texts, ...toTexts(plan.schema, earlier?.request ?? {}), ...Object.fromEntries(query),
  };
  fill(root, heading(title, {about: about(host.host)}),
    host.read_only && notice('unsure', 'The token is read-only',
      ['It starts nothing, but the form still writes the curl. ',
        el('a', {href: '#/token'}, 'Enter another token')]),
    earlier?.exact === false && notice('unsure', 'What was asked for then was not kept',
      'The form has the settings that ran, less those that the daemon fits by itself, such as ' +
      'the MTU, the batch and the timeouts. Enter any of those that you had set.'),
    startForm({...plan, host, texts}, signal));
  root.querySelector('input')?.focus();
}

/** @param {Visit} visit */
export async function newTestPage(visit) {
  await showForm(visit, {
    collection: 'tests',
    action: 'Start the test',
    schema: await get('v1/schemas/request.schema.json', visit.signal),
    texts: {interval_s: '0.2'},
    common: {
      peer: ['Peer', 'node2'],
      kind: ['Kind'],
      direction: ['Direction'],
      size_bytes: ['Size', '4k, 64k, 1M'],
      duration_s: ['Duration', '2s'],
      rail: ['Rail', '0'],
      verb: ['Verb'],
      transport: ['Transport'],
      qps: ['Queue pairs', '4'],
      'expect.min_bits_per_s': ['Expect at least', '90 Gb/s'],
      interval_s: ['Chart interval', '200ms'],
      labels: ['Labels', 'rack=r12, ticket=4711'],
    },
  }, 'New test', (host) => `Between ${host} and a peer`);
}

/**
 * A sweep's schema with its `test` spelled out, less what the sweep itself chooses.
 * @param {AbortSignal} signal
 * @returns {Promise<Schema>}
 */
async function sweepSchema(signal) {
  const [sweep, test] = await Promise.all(['sweep-request', 'request'].map(
    (name) => get(`v1/schemas/${name}.schema.json`, signal)));
  delete test.properties.peer;
  delete test.properties.rail;
  for (const side of [test.properties.local, test.properties.remote]) {
    for (const name of ['rail', 'device', 'port']) delete side.properties[name];
  }
  sweep.properties.topology.description = TOPOLOGY_HELP;
  return {properties: {...sweep.properties, test}};
}

/** @type {import('./start_form.js').Plan['common']} */
const SWEEP_FIELDS = {
  hosts: ['Hosts', 'node[01-16]'],
  pattern: ['Pattern'],
  rails: ['Rails', 'all, or ["0", "1"]'],
  paths: ['Paths for each pair', '8'],
  topology: ['Topology files'],
  target: ['Target of an incast', 'node01'],
  'expect.congestion': ['Its congestion control'],
  'test.kind': ['Kind'],
  'test.load': ['Latency under load'],
  'test.size_bytes': ['Size', '1M'],
  'test.duration_s': ['Duration', '1s'],
  'expect.min_ratio_to_median': ['Share of the median', '0.95'],
  'expect.baseline': ['Compare with the sweep'],
  'test.labels': ['Labels', 'rack=r12, ticket=4711'],
  dry_run: ['Only the plan'],
};

/** The fields that go on from an earlier sweep, which then gives the hosts and the test. */
const SEQUELS = [
  {name: 'failed_links_of', title: 'Repeat a sweep\'s failures'},
  {name: 'resume', title: 'Resume a sweep'},
];

/** @param {Visit} visit */
export async function newSweepPage(visit) {
  const sequel = SEQUELS.find(({name}) => visit.query.has(name));
  await showForm(visit, {
    collection: 'sweeps',
    action: 'Start the sweep',
    schema: await sweepSchema(visit.signal),
    texts: {},
    fileField: 'topology',
    common: sequel ? {[sequel.name]: ['The earlier sweep']} : SWEEP_FIELDS,
  }, sequel?.title ?? 'New sweep', (host) => `Across a fleet, run by ${host}`);
}

/** @param {Visit} visit */
export async function newAcceptancePage(visit) {
  const schema = await get('v1/schemas/accept-request.schema.json', visit.signal);
  schema.properties.topology.description = TOPOLOGY_HELP;
  schema.properties.baseline.description = 'The id of an earlier one';
  await showForm(visit, {
    collection: 'acceptances',
    action: 'Start the acceptance',
    schema,
    texts: {},
    fileField: 'topology',
    common: {
      hosts: ['Hosts', 'node[01-16]'],
      burn_in_s: ['Burn-in', '8h'],
      'limits.min_link_ratio': ['Share of the link rate', '90%'],
      'limits.max_p99_ns': ['Latency at most', '10us'],
      'limits.firmware': ['Firmware', '28.39.1002'],
      baseline: ['Compare with the acceptance'],
      labels: ['Labels', 'rack=r12, order=4711'],
      dry_run: ['Only the estimate'],
    },
  }, 'New acceptance', (host) => `Of new or repaired hosts, run by ${host}`);
}
