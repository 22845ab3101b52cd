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
  return {...toTexts(schema, earlier), ...Object.fromEntries(query)};
}

/** @param {Visit} visit */
export async function newTestPage(visit) {
  // The host is asked for first, so that a missing token shows before anything is typed.
  const {host} = await get('v1/host', visit.signal);
  const schema = await get('v1/schemas/request.schema.json', visit.signal);
  fill(visit.root, heading('New test', {about: `Between ${host} and a peer`}), startForm({
    collection: 'tests',
    action: 'Start the test',
    schema,
    texts: {interval_s: '0.2', ...await firstTexts(visit, 'tests', schema)},
    common: {
      peer: ['Peer', 'node2'],
      kind: ['Kind'],
      direction: ['Direction'],
      size_bytes: ['Size', '64KiB, or 1k, 1M, or all'],
      duration_s: ['Duration', '2s'],
      rail: ['Rail', 'any'],
      verb: ['Verb'],
      transport: ['Transport'],
      qps: ['Queue pairs', '1'],
      'expect.min_bits_per_s': ['Expect at least', '90 Gb/s'],
      interval_s: ['Chart interval', 'no live chart'],
      labels: ['Labels', 'rack=r12, ticket=4711'],
    },
  }));
  visit.root.querySelector('input')?.focus();
}
