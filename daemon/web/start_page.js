// Starting a test or a sweep.
import {get, pathOf} from './api.js';
import {fill} from './dom.js';
import {toTexts} from './request_text.js';
import {startForm} from './start_form.js';
import {heading} from './widgets.js';

/** @typedef {import('./types.js').Visit} Visit */
/** @typedef {import('./types.js').Schema} Schema */

/**
 * The form's first values: those of the address, over those of the job that `like` names.
 * @param {Visit} visit
 * @param {'tests' | 'sweeps'} collection
 * @param {Schema} schema
 */
async function firstTexts({query, signal}, collection, schema) {
  const like = query.get('like');
  const earlier = like ? (await get(pathOf(collection, like), signal)).request : {};
  // GID indexes move when a link flaps, so they are found anew.
  const unpinned = {'local.gid_index': '', 'remote.gid_index': ''};
  return {...toTexts(schema, earlier), ...unpinned, ...Object.fromEntries(query)};
}

/** @param {Visit} visit */
export async function newTestPage(visit) {
  // The host is asked for first, so that a missing token shows before anything is typed.
  const {host, automatic_tls: automaticTls} = await get('v1/host', visit.signal);
  const schema = await get('v1/schemas/request.schema.json', visit.signal);
  fill(visit.root, heading('New test', {about: `Between ${host} and a peer`}), startForm({
    automaticTls,
    collection: 'tests',
    action: 'Start the test',
    schema,
    texts: {interval_s: '0.2', ...await firstTexts(visit, 'tests', schema)},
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
  }));
  visit.root.querySelector('input')?.focus();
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
  return {properties: {...sweep.properties, test}};
}

/** @param {Visit} visit */
export async function newSweepPage(visit) {
  const {host, automatic_tls: automaticTls} = await get('v1/host', visit.signal);
  const schema = await sweepSchema(visit.signal);
  fill(visit.root, heading('New sweep', {about: `Across a fleet, run by ${host}`}), startForm({
    automaticTls,
    collection: 'sweeps',
    action: 'Start the sweep',
    schema,
    texts: await firstTexts(visit, 'sweeps', schema),
    common: {
      hosts: ['Hosts', 'node[01-16]'],
      pattern: ['Pattern'],
      rails: ['Rails', 'all, or ["0", "1"]'],
      'test.kind': ['Kind'],
      'test.size_bytes': ['Size', '1M'],
      'test.duration_s': ['Duration', '1s'],
      'expect.min_ratio_to_median': ['Share of the median', '0.95'],
      'test.labels': ['Labels', 'rack=r12, ticket=4711'],
      dry_run: ['Only the plan'],
    },
  }));
  visit.root.querySelector('input')?.focus();
}
