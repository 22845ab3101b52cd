// What an earlier test, sweep or acceptance was asked to do, for a form to start from.
import {Problem, get, pathOf} from './api.js';

/** @typedef {Record<string, any>} Request */
/** @typedef {import('./types.js').Host} Host */

/** What the daemon fits to the ports, the sizes and the duration. */
const FITTED = ['mtu', 'depth', 'rx_depth', 'outstanding_reads', 'batch', 'signal_every', 'inline',
  'ack_timeout_exponent', 'retry_count', 'timeout_s', 'stall_timeout_s'];
/** What a repeat takes from the sweep that it repeats. */
const INHERITED = ['hosts', 'pattern', 'peers', 'target', 'pairs', 'rails', 'test', 'seed',
  'paths', 'topology', 'bystanders'];
const DEFAULT_PKEY = 0xffff;

/**
 * @param {Request | null | undefined} request
 * @param {(name: string, value: any) => boolean} drop
 */
const dropping = (request, drop) =>
  Object.fromEntries(Object.entries(request ?? {}).filter(([name, value]) => !drop(name, value)));

/** @param {Request | null | undefined} request @param {Request} usual */
const differing = (request, usual) =>
  dropping(request, (name, value) => JSON.stringify(value) === JSON.stringify(usual[name]));

/** @param {Request} request the defaults that follow from its other fields */
function defaultsOf({kind, transport, duration_s: duration, threads}) {
  const [bandwidth, ping] = [kind === 'bandwidth', kind === 'ping'];
  return {
    verb: bandwidth && ['rc', 'uc', 'srd'].includes(transport) ? 'write' : 'send',
    transport: ping ? 'ud' : 'rc',
    direction: bandwidth ? 'both' : 'forward',
    size_bytes: bandwidth ? 65536 : 8,
    duration_s: 2,
    iterations: ping && 32,
    warmup_s: ping ? 0 : (duration ? 0.2 : 0.005),
    qps: threads,
    pkey: DEFAULT_PKEY,
    connect: 'direct',
  };
}

/**
 * The ports that a test ran on, in as few fields as name them.
 * @param {Request} request
 * @param {Host} host
 */
function portsOf({rail, local, remote}, host) {
  const railIsEnough = host.devices.flatMap(({ports}) => ports).filter(
    (port) => port.rail === local.rail).length === 1;
  const shared = local.rail === remote.rail;
  /** @param {Request} side */
  const name = (side) => ({
    rail: shared ? null : side.rail,
    gid_index: null, // indexes move when a link flaps
    ...railIsEnough && {device: null, port: null},
  });
  return {rail: shared ? local.rail : rail, local: name(local), remote: name(remote)};
}

/**
 * The nearest to what was asked that a resolved request gives.
 * @param {Request} request
 * @param {Host} host
 */
function unresolveTest(request, host) {
  const ports = portsOf(request, host);
  const {memory, gpu_registration: registration, completion, expect} = request;
  const shared = {memory, gpu_registration: registration, completion};
  const overridden = Object.keys(shared).filter(
    (name) => request.local[name] !== request[name] && request.remote[name] !== request[name]);
  return {
    ...dropping(differing(request, defaultsOf(request)),
      (name) => FITTED.includes(name) || overridden.includes(name)),
    rail: ports.rail,
    labels: dropping(request.labels, (name) => name === 'sweep'), // it will be no part of that
    local: {...differing(request.local, shared), ...ports.local},
    remote: {...differing(request.remote, shared), ...ports.remote},
    expect: {...expect, ...Object.fromEntries(['forward', 'reverse', 'local', 'remote'].map(
      (part) => [part, differing(expect?.[part], expect ?? {})]))},
  };
}

/** @param {Request} request @param {Host} host */
function unresolveSweep(request, host) {
  if (request.failed_links_of) return dropping(request, (name) => INHERITED.includes(name));
  const kind = request.test?.kind;
  const expect = differing(request.expect, {
    min_ratio_to_median: {latency: 0.5, ping: 0.125}[/** @type {'ping'} */ (kind)] ?? 0.9,
    min_ratio_to_rails: kind === 'bandwidth' ? 0.5 : 0,
  });
  // Here a 0 is, or once was, the default. Kept, it would let a slow link pass.
  if (kind === 'ping' || ['incast', 'outcast'].includes(request.pattern)) {
    expect.min_ratio_to_median = expect.min_ratio_to_median || null;
  }
  return {...differing(request, {keep_tests: kind === 'ping' ? 'failed' : 'all'}), resume: null,
    expect, test: request.test?.local ? unresolveTest(request.test, host) : request.test};
}

/**
 * `exact` is false where the body was not kept, and has been worked out from what ran.
 * @param {import('./types.js').Collection} collection
 * @param {string} id
 * @param {Host} host
 * @param {AbortSignal} signal
 * @returns {Promise<{request: Request, exact: boolean}>}
 */
export async function askedOf(collection, id, host, signal) {
  /** @type {import('./types.js').Job} */
  const {asked, request} = await get(pathOf(collection, id), signal);
  if (collection === 'acceptances') return {request: asked ?? request, exact: true};
  const rebuilt = () => ({
    request: (collection === 'tests' ? unresolveTest : unresolveSweep)(request, host), exact: false,
  });
  // A resumed sweep was only asked to finish another.
  if (request.resume) {
    return askedOf(collection, request.resume, host, signal).catch((error) => {
      if (error instanceof Problem && error.status === 404) return rebuilt();
      throw error;
    });
  }
  return asked ? {request: asked, exact: true} : rebuilt();
}
