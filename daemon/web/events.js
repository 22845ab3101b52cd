// Following a test, a sweep or the fleet. EventSource cannot send a token, so it is not used.
import {Problem, call} from './api.js';

const RETRY_MS = 1000;
// The daemon sends a comment every 10 s.
const SILENCE_MS = 25000;

/**
 * Yields each event's name and data, until the stream ends or falls silent.
 * @param {Response} response
 * @returns {AsyncGenerator<[string, any]>}
 */
async function* readEvents(response) {
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  const decoder = new TextDecoder();
  try {
    for (let pending = ''; ;) {
      const watchdog = setTimeout(() => reader.cancel(), SILENCE_MS);
      const chunk = await reader.read().catch(() => null);
      clearTimeout(watchdog);
      if (!chunk?.value) return;
      const blocks = (pending + decoder.decode(chunk.value, {stream: true})).split('\n\n');
      pending = blocks.pop() ?? '';
      for (const block of blocks) {
        const lines = block.split('\n');
        /** @param {string} field */
        const read = (field) => lines.find((line) => line.startsWith(field))?.slice(field.length);
        const data = read('data:');
        if (data) yield [read('event:')?.trim() ?? 'message', JSON.parse(data)];
      }
    }
  } finally {
    reader.cancel().catch(() => null);
  }
}

/**
 * Passes on every event up to `result`, connecting again whenever the stream breaks.
 * @param {string} path of the test, the sweep or the fleet
 * @param {AbortSignal} signal
 * @param {(name: string, data: any) => boolean | void} onEvent also gets `offline` at each break.
 *     It returns true to have the stream begun anew.
 */
export async function follow(path, signal, onEvent) {
  for (;;) {
    let renewed = false;
    try {
      for await (const [name, data] of readEvents(await call(`${path}/events`, {signal}))) {
        renewed = Boolean(onEvent(name, data));
        if (name === 'result') return;
        if (renewed) break;
      }
    } catch (error) {
      const mayPass = error instanceof Problem &&
        (error.status === 0 || error.status === 429 || error.status >= 500);
      if (!mayPass) throw error;
    }
    if (signal.aborted) return;
    if (renewed) continue;
    onEvent('offline', null);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
