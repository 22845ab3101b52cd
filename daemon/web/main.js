// Shows the page that the address names.
import {acceptanceListPage, acceptancePage} from './acceptance_page.js';
import {currentAddress, noteLeft} from './address.js';
import {Problem} from './api.js';
import {comparePage} from './compare_page.js';
import {fill} from './dom.js';
import {fleetPage} from './fleet_page.js';
import {historyPage} from './history_page.js';
import {hostPage} from './host_page.js';
import {linkPage} from './link_page.js';
import {portPage} from './port_page.js';
import {newAcceptancePage, newSweepPage, newTestPage} from './start_page.js';
import {sweepListPage} from './sweep_list_page.js';
import {sweepPage} from './sweep_page.js';
import {testPage} from './test_page.js';
import {startTheme} from './theme.js';
import {tokenForm, tokenPage} from './token_page.js';
import {button, buttonLink, empty, heading, muted, problemNotice, row, stack} from './widgets.js';

/** @type {Map<string, (visit: import('./types.js').Visit) => Promise<void>>} */
const PAGES = new Map([
  ['fleet', fleetPage],
  ['port', portPage],
  ['host', hostPage],
  ['new-test', newTestPage],
  ['tests', (visit) => (visit.id ? testPage(visit) : historyPage(visit))],
  ['compare', comparePage],
  ['new-sweep', newSweepPage],
  ['sweeps', (visit) => (visit.id ? sweepPage(visit) : sweepListPage(visit))],
  ['link', linkPage],
  ['new-acceptance', newAcceptancePage],
  ['acceptances', (visit) => (visit.id ? acceptancePage(visit) : acceptanceListPage(visit))],
  ['token', tokenPage],
]);

const main = /** @type {HTMLElement} */ (document.querySelector('main'));
let leave = new AbortController();
/** @type {Map<string, number>} how far down each page was when the reader left it */
const scrolled = new Map();

/** @param {import('./types.js').Visit} visit */
async function unknownPage({root}) {
  fill(root, heading('No such page'),
    empty('Nothing is here', 'The link may be cut short.', buttonLink('Go to the fleet', '#/')));
}

/** @param {string} page */
function markNavigation(page) {
  for (const link of document.querySelectorAll('[data-pages]')) {
    if (link.getAttribute('data-pages')?.split(' ').includes(page)) {
      link.setAttribute('aria-current', 'page');
    } else {
      link.removeAttribute('aria-current');
    }
  }
}

async function show() {
  leave.abort();
  leave = new AbortController();
  const {signal} = leave;
  // Each visit has its own root, so a late reply cannot draw over the next page.
  const root = stack(muted('Loading…'));
  fill(main, root);
  // Only an entry of the history that was shown before has a state.
  const top = history.state ? scrolled.get(location.href) : undefined;
  history.replaceState('shown', '');
  try {
    const {page, id, query} = currentAddress();
    markNavigation(page);
    await (PAGES.get(page) ?? unknownPage)({root, id, query, signal});
    // Maps take their height in the frame after the one that first lays them out.
    if (top) requestAnimationFrame(() => requestAnimationFrame(() => scrollTo({top})));
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Problem && error.status === 401) {
      tokenForm(root, show);
    } else {
      fill(root, heading('This page cannot be shown'), problemNotice(error),
        row(button('Try again', show)));
    }
  }
}

startTheme(/** @type {HTMLElement} */ (document.getElementById('theme')));
history.scrollRestoration = 'manual';
window.addEventListener('hashchange', ({oldURL}) => {
  noteLeft(oldURL);
  scrolled.set(oldURL, scrollY);
  show();
  main.focus({preventScroll: true});
});
show();
