// The parts that pages are made of.
import {Problem} from './api.js';
import {el, fill} from './dom.js';
import {capital, words} from './format.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {'good' | 'bad' | 'unsure' | 'unknown' | 'plain'} Tone */

export const SIGNS = {good: '✓', bad: '✕', unsure: '!', unknown: '?', plain: '•'};
/** @type {Record<string, Tone>} */
const VERDICT_TONES = {pass: 'good', fail: 'bad', inconclusive: 'unsure'};

/** @param {Child[]} children */
export const row = (...children) => el('div', {class: 'row'}, ...children);

/** @param {Child[]} children */
export const stack = (...children) => el('div', {class: 'stack'}, ...children);

/** @param {Child[]} children */
export const columns = (...children) => el('div', {class: 'columns'}, ...children);

/** @param {Child[]} children */
export const muted = (...children) => el('span', {class: 'muted'}, ...children);

/** @param {string} text @param {() => void} onclick */
export const button = (text, onclick) => el('button', {type: 'button', onclick}, text);

/** @param {string} text @param {string} href */
export const buttonLink = (text, href, primary = false) =>
  el('a', {class: primary ? 'button primary' : 'button', href}, text);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => el('span', {class: `badge ${tone}`},
  el('span', {'aria-hidden': 'true'}, `${SIGNS[tone]} `), text);

/** @param {{state?: string, verdict: string | null}} job */
export function verdictBadge({state, verdict}) {
  const text = (state === 'cancelled' ? state : verdict ?? state) ?? '';
  return badge(VERDICT_TONES[verdict ?? ''] ?? 'plain', text);
}

/** @param {Record<string, any> | null | undefined} labels */
export const chips = (labels) => Object.entries(labels ?? {}).map(
  ([name, value]) => el('span', {class: 'chip'}, `${name}=${value}`));

/**
 * The top of a page, which also names the tab.
 * @param {string} title
 * @param {{status?: Child, about?: Child, actions?: Child}} parts
 */
export function heading(title, {status, about, actions} = {}) {
  document.title = `${title} · rdmabench`;
  return el('div', {class: 'heading row spread'},
    el('div', {}, row(el('h1', {}, title), status), el('div', {class: 'row muted'}, about)),
    row(actions));
}

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => el('section', {class: 'card', 'aria-label': title},
  el('h2', {}, title), ...children);

/** @param {string} title @param {Child[]} children */
export const folded = (title, ...children) =>
  el('details', {class: 'card'}, el('summary', {}, title), ...children);

/** @param {Child} label @param {string} figure @param {string} note */
export const tile = (label, figure, note) => el('div', {class: 'card tile'},
  muted(label), el('strong', {}, figure), muted(note));

/** @param {Child[]} children */
export const tiles = (...children) => el('div', {class: 'tiles'}, ...children);

/** @param {[string, string][]} pairs */
export const facts = (pairs) => el('dl', {class: 'facts'},
  pairs.map(([name, value]) => el('div', {}, el('dt', {}, name), el('dd', {}, value))));

/** @param {string} title @param {string} text @param {Child} [action] */
export const empty = (title, text, action) => el('div', {class: 'empty'},
  el('h3', {}, title), el('p', {class: 'muted'}, text), action);

/** @param {Tone} tone @param {string} title @param {Child[]} paragraphs */
export const notice = (tone, title, ...paragraphs) => el('div',
  {class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'status'},
  el('h2', {}, el('span', {'aria-hidden': 'true'}, `${SIGNS[tone]} `), title),
  paragraphs.filter(Boolean).map((paragraph) => el('p', {}, paragraph)));

/** @param {string} hint with commands in backquotes */
export const advice = (hint) => [el('b', {}, 'What to do: '),
  ...hint.split('`').map((part, i) => (i % 2 ? el('code', {}, part) : part))];

/**
 * An error, a finding or a warning.
 * @param {Tone} tone
 * @param {{code: string, detail: string, hint?: string}} fault
 * @param {string} [place]
 */
export const faultNotice = (tone, {code, detail, hint}, place) => notice(tone,
  capital(words(code)) + (place ? ` · ${place}` : ''), detail, hint && advice(hint));

export const offlineNotice = () => notice('unsure', 'No connection', 'Trying again…');

/** @param {unknown} error */
export const problemNotice = (error) => (error instanceof Problem ?
  notice('bad', error.title, error.message,
    [401, 403].includes(error.status) && el('a', {href: '#/token'}, 'Enter another token')) :
  notice('bad', 'The dashboard cannot show this', String(error)));

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, style?: 'number' | 'prose']} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(Column<Row> | false)[]} wanted
 */
export function table(rows, wanted) {
  const shown = /** @type {Column<Row>[]} */ (wanted.filter(Boolean));
  return el('div', {class: 'scroll'}, el('table', {},
    el('thead', {}, el('tr', {},
      shown.map(([title, , style]) => el('th', {scope: 'col', class: style}, title)))),
    el('tbody', {}, rows.map((each) => el('tr', {},
      shown.map(([, cell, style]) => el('td', {class: style}, cell(each))))))));
}

/**
 * A button that is disabled while its work runs, and reports a failure in `report`.
 * @param {string} text
 * @param {Element} report
 * @param {() => Promise<unknown>} work
 */
export function workButton(text, report, work) {
  const made = button(text, async () => {
    made.disabled = true;
    fill(report);
    await work().catch((error) => fill(report, problemNotice(error)));
    made.disabled = false;
  });
  return made;
}

/**
 * @param {string} id the file's name
 * @param {() => Promise<BlobPart[]>} contents
 * @param {Element} [report] gets a failure
 * @param {string} [type] the file's extension
 * @param {string} [what] the button says that it saves
 */
export const downloadButton = (id, contents, report = stack(), type = 'json', what = '') =>
  workButton(`Save ${what || type.toUpperCase()}`, report, async () => {
    const href = URL.createObjectURL(new Blob(await contents()));
    el('a', {href, download: `${id}.${type}`}).click();
    URL.revokeObjectURL(href);
  });
