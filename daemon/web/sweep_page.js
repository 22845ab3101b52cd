// One sweep: its progress while it runs, then its suspects, maps and links.
import {href} from './address.js';
import {get, pathOf, post} from './api.js';
import {el, fill} from './dom.js';
import {follow} from './events.js';
import * as format from './format.js';
import {linksCard} from './sweep_links.js';
import {SweepMaps} from './sweep_maps.js';
import * as tables from './sweep_tables.js';
import {sweepMethod, sweepTitle} from './sweep_terms.js';
import {
  buttonLink, card, chips, downloadButton, facts, faultNotice, folded, heading, muted, notice,
  offlineNotice, stack, verdictBadge, workButton,
} from './widgets.js';

/** @typedef {import('./types.js').Sweep} Sweep */
/** @typedef {import('./types.js').Visit} Visit */

/** The rest between two readings of a running sweep's maps, as a multiple of a reading's time. */
const REST_FACTOR = 4;
/** @type {Record<string, string>} */
const PHASES = {
  inventory: 'Asking the hosts for their ports',
  pattern: 'Testing',
  stragglers: 'Testing the links that started late',
  retests: 'Retesting, to find what is at fault',
};

/** @param {Sweep} sweep */
const hasEnded = ({state}) => ['completed', 'failed', 'cancelled'].includes(state);

/** @param {Sweep} sweep @param {import('./dom.js').Child} actions */
const sweepHeading = (sweep, actions) => heading(sweepTitle(sweep), {
  status: !sweep.plan && verdictBadge(sweep),
  about: [`${sweepMethod(sweep)} · ${format.time(sweep.created_at)}`,
    ...chips(sweep.request.test?.labels)],
  actions,
});

/** @param {Visit} visit @param {Sweep} sweep */
async function showResult(visit, sweep) {
  const summary = sweep.plan ? null : sweep.summary;
  const maps = summary?.links ? new SweepMaps(visit, sweep) : null;
  const [links] = await Promise.all([maps && linksCard(visit, sweep), maps?.show()]);
  if (visit.signal.aborted) return;
  const again = buttonLink(sweep.plan ? 'Run it…' : 'Run again…',
    href('new-sweep', '', {like: sweep.id, dry_run: 'false'}));
  fill(visit.root,
    sweepHeading(sweep, [downloadButton(sweep), again]),
    sweep.error && faultNotice('bad', sweep.error),
    summary && tables.suspectsSection(sweep),
    sweep.state === 'cancelled' &&
      notice('plain', 'Cancelled', 'What was measured until then is kept.'),
    sweep.warnings.map((warning) => faultNotice('unsure', warning)),
    sweep.plan && tables.planSection(sweep.plan),
    summary && tables.summaryTiles(summary),
    maps?.element,
    tables.lostHostsCard(sweep), tables.baselineCard(sweep),
    summary && [tables.incastCard(summary), tables.railsCard(sweep, summary)],
    links,
    folded('Settings', facts([['id', sweep.id], ...format.flatten(sweep.request)])));
}

/** @param {import('./types.js').Progress} progress */
const progressCard = ({phase, round, rounds, links_done: done, links}) =>
  card(PHASES[phase] ?? 'Finishing',
    el('progress', {'aria-label': 'Links tested', max: links, value: links && done}),
    links !== null && muted(`${format.count(done)} of ${format.plural(links, 'link')} · ` +
      `round ${round}, of ${rounds} planned`));

/**
 * Returns a function that asks for `work`, which runs one at a time and rests in between.
 * @param {() => Promise<unknown>} work its failure is left to the next run to mend
 */
function paced(work) {
  let [wanted, busy] = [false, false];
  return async () => {
    wanted = true;
    if (busy) return;
    for (busy = true; wanted;) {
      wanted = false;
      const start = performance.now();
      await work().catch(() => null);
      await new Promise((wake) => setTimeout(wake, (performance.now() - start) * REST_FACTOR));
    }
    busy = false;
  };
}

/**
 * Resolves to the ended sweep, or to null once the reader has left.
 * @param {Visit} visit
 * @param {Sweep} sweep
 */
async function showLive(visit, sweep) {
  const path = pathOf('sweeps', sweep.id);
  const [top, report, status, mapSlot] = [stack(), stack(), stack(), stack()];
  const cancel = workButton('Cancel the sweep', report, () => post(`${path}/cancel`));
  /** @type {SweepMaps | null} */
  let maps = null;
  const refreshMaps = paced(async () => {
    if (sweep.state !== 'running' || !sweep.progress.links_done) return;
    maps = maps ?? new SweepMaps(visit, sweep);
    await maps.refresh();
    if (!mapSlot.hasChildNodes()) fill(mapSlot, maps.element);
  });
  fill(top, sweepHeading(sweep, cancel));
  fill(visit.root, top, report, status, mapSlot);
  await follow(path, visit.signal, (name, data) => {
    if (name === 'state' || name === 'result') sweep = data;
    if (name === 'state') fill(top, sweepHeading(sweep, cancel));
    if (name === 'progress') sweep.progress = data;
    fill(status, name === 'offline' ? offlineNotice() : progressCard(sweep.progress));
    refreshMaps();
  });
  return hasEnded(sweep) ? sweep : null;
}

/** @param {Visit} visit */
export async function sweepPage(visit) {
  /** @type {Sweep} */
  const sweep = await get(pathOf('sweeps', visit.id), visit.signal);
  const ended = hasEnded(sweep) ? sweep : await showLive(visit, sweep);
  if (ended) await showResult(visit, ended);
}
