// The curl command that does what a form would.
import {el} from './dom.js';
import {recall} from './storage.js';
import {button, card, row} from './widgets.js';

/** @param {string} text as one word of a shell */
const quote = (text) => `'${text.replaceAll('\'', '\'\\\'\'')}'`;

/** @param {string} path @param {boolean} automaticTls */
export function curlCard(path, automaticTls) {
  const command = el('pre', {id: 'curl'});
  const copy = button('Copy', () => {
    // The clipboard API is only for HTTPS and loopback; this also works on plain HTTP.
    getSelection()?.selectAllChildren(command);
    copy.textContent = document.execCommand('copy') ? 'Copied' : 'Press Ctrl-C';
  });
  /** @param {object} request @param {string} field gets the text of @param {string[]} files */
  const show = (request, field, files) => {
    const body = JSON.stringify(request, null, 2).replaceAll('\n', '\n  ');
    const jq = ['jq -n', ...files.map((name, i) => `--rawfile file${i} ${quote(name)}`),
      quote(`${body} + {${field}: [${files.map((_, i) => `$file${i}`).join(', ')}]}`)];
    copy.textContent = 'Copy';
    command.textContent = (files.length ? `${jq.join(' \\\n  ')} |\n` : '') + [
      `curl ${quote(new URL(`${path}?wait=60`, location.href).href)}`,
      // Under a prefix, the certificate is a proxy's.
      automaticTls && location.pathname === '/' && '--cacert /etc/rdmabenchd/fleet-ca.pem',
      recall('token') && '-H "Authorization: Bearer $TOKEN"',
      `-d ${files.length ? '@-' : quote(body)}`,
    ].filter(Boolean).join(' \\\n  ');
  };
  return {element: card('The same with curl', command, row(copy)), show};
}
