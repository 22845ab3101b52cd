// Calls to the daemon's public API. Paths are relative, so a proxy may serve it under a prefix.
import {recall} from './storage.js';

/** A refusal by the daemon, or with status 0 the lack of any answer. */
export class Problem extends Error {
  /** @param {{status: number, title: string, detail: string, pointer?: string}} problem */
  constructor(problem) {
    super(problem.detail);
    this.status = problem.status;
    this.title = problem.title;
    this.pointer = problem.pointer;
  }
}

/** @param {Response} response */
async function refusal(response) {
  const body = await response.json().catch(() => null);
  return new Problem(body?.detail ? body : {
    status: response.status,
    title: `HTTP status ${response.status}`,
    detail: 'The answer is not the daemon\'s; a proxy may be in the way.',
  });
}

/**
 * Resolves to a successful response, or rejects with a Problem.
 * @param {string} path
 * @param {RequestInit} options
 * @param {string | null} token
 */
export async function call(path, options, token = recall('token')) {
  const headers = token ? {Authorization: `Bearer ${token}`} : undefined;
  const response = await fetch(path, {...options, headers}).catch(() => {
    throw new Problem({
      status: 0,
      title: 'The daemon does not answer',
      detail: `Nothing came back from ${location.host}. Check that rdmabenchd is running there.`,
    });
  });
  if (!response.ok) throw await refusal(response);
  return response;
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export const get = async (path, signal) => (await call(path, {signal})).json();

/**
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export const post = async (path, body) =>
  (await call(path, {method: 'POST', body: body && JSON.stringify(body)})).json();

/** @param {import('./types.js').Collection} collection @param {string} id */
export const pathOf = (collection, id) => `v1/${collection}/${encodeURIComponent(id)}`;
