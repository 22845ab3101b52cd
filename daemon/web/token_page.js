// Entering the token. It stays in the browser, and is never part of a link.
import {Problem, call} from './api.js';
import {el, fill} from './dom.js';
import {field} from './fields.js';
import {keep, recall} from './storage.js';
import {button, heading, notice, problemNotice, row, stack} from './widgets.js';

/** @param {string} token */
async function check(token) {
  if (/[^ -~]/.test(token)) {
    const detail = 'It holds a character that is not plain ASCII. Copy it again.';
    throw new Problem({status: 400, title: 'Not a token', detail});
  }
  await call('v1/tests?limit=1', {}, token);
}

/**
 * @param {HTMLElement} root
 * @param {() => void} done called once the daemon has taken a token
 */
export function tokenForm(root, done) {
  const input = el('input', {name: 'token', type: 'password', required: true, autocomplete: 'off'});
  const lasting = el('input', {name: 'lasting', type: 'checkbox'});
  const report = stack();
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const token = input.value.trim();
    try {
      await check(token);
      keep('token', token, lasting.checked);
      done();
    } catch (error) {
      fill(report, error instanceof Problem && error.status === 401 ?
        notice('bad', 'Wrong token', error.message) : problemNotice(error));
      input.select();
    }
  };
  const forget = () => {
    keep('token', '', false);
    tokenForm(root, done);
  };
  fill(root, el('form', {class: 'card narrow', onsubmit},
    heading('Enter a token'),
    field('Token', input, 'A line of the daemon\'s token file. ' +
      'The read-only token shows everything and starts nothing.'),
    el('label', {class: 'row'}, lasting, 'Keep it in this browser after the tab closes'),
    report,
    row(el('button', {class: 'primary'}, 'Continue'),
      recall('token') && button('Forget the current token', forget))));
  input.focus();
}

/** @param {import('./types.js').Visit} visit */
export async function tokenPage({root}) {
  tokenForm(root, () => location.assign('#/'));
}
