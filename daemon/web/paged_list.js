// A list that the API gives a page at a time. The address holds the cursors that lead to the page.
import {currentAddress, remember} from './address.js';
import {Problem} from './api.js';
import {fill} from './dom.js';
import {muted, problemNotice, row, stack, workButton} from './widgets.js';

/** @param {string} member the array in each page */
export function pagedList(member) {
  const element = stack();
  let latest = {};

  /**
   * Shows the address's page, in place of whatever was there. Only a wrong token rejects.
   * @param {(cursor: string | null) => Promise<any>} fetchPage
   * @param {(items: any[]) => Node} draw
   * @param {Node} whenEmpty
   */
  async function load(fetchPage, draw, whenEmpty) {
    const mine = (latest = {});
    /** @param {(string | null)[]} cursors of the pages up to the wanted one */
    const turnTo = async (cursors) => {
      const page = await fetchPage(cursors[cursors.length - 1]);
      if (latest !== mine) return;
      const report = stack();
      /** @param {string} text @param {(string | null)[]} wanted */
      const turner = (text, wanted) => workButton(text, report, async () => {
        await turnTo(wanted);
        if (latest !== mine || !element.isConnected) return;
        remember({pages: wanted.slice(1).join(' ')});
        element.querySelector('a')?.focus();
      });
      const turners = [
        cursors.length > 1 && turner('Previous page', cursors.slice(0, -1)),
        page.next_cursor && turner('Next page', [...cursors, page.next_cursor]),
      ];
      fill(element, page[member].length ? draw(page[member]) : whenEmpty, report,
        turners.some(Boolean) && row(turners, muted(`Page ${cursors.length}`)));
    };
    const later = currentAddress().query.get('pages')?.split(' ') ?? [];
    await turnTo([null, ...later]).catch((error) => {
      if (latest === mine) fill(element, problemNotice(error));
      if (error instanceof Problem && error.status === 401) throw error;
    });
  }

  return {element, load};
}
