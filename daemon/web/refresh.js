// Keeping a page up to date where the API has no events.
import {fill} from './dom.js';
import * as format from './format.js';
import {notice} from './widgets.js';

const REFRESH_MS = 2000;
const PATIENCE_MS = 5000;

/**
 * Calls `read` again and again while the page is in sight, until the reader leaves it.
 * @param {() => Promise<void>} read has just succeeded
 * @param {Element} trouble says so while the page is out of date
 * @param {AbortSignal} signal
 */
export async function keepFresh(read, trouble, signal) {
  let last = new Date().toISOString();
  /** @param {string} why */
  const warn = (why) =>
    fill(trouble, notice('unsure', `This is how it was on ${format.time(last)}`, why));
  for (;;) {
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    if (signal.aborted) return;
    if (document.hidden) continue;
    const slow = setTimeout(() => warn('The daemon is slow to answer.'), PATIENCE_MS);
    try {
      await read();
      last = new Date().toISOString();
      fill(trouble);
    } catch (error) {
      warn(error instanceof Error ? error.message : String(error));
    }
    clearTimeout(slow);
  }
}
