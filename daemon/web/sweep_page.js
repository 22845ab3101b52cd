// One sweep: its progress while it runs, then its suspects, fabric, maps and links.
import {currentAddress, href} from './address.js';
import {get, pathOf} from './api.js';
import {cancelButton} from './cancel_button.js';
import {el, fill} from './dom.js';
import {follow} from './events.js';
import {fabricCard} from './fabric_drawing.js';
import * as format from './format.js';
import {sweepCsv, sweepFile} from './sweep_export.js';
import {linksCard} from './sweep_links.js';
import {SweepMaps} from './sweep_maps.js';
import * as tables from './sweep_tables.js';
import {hasEnded, isCollective, sweepMethod, sweepTitle} from './sweep_terms.js';
import {collectivesCard, congestionCard, loadedLatencyCard} from './sweep_workloads.js';
import {
  buttonLink, card, chips, downloadButton, facts, faultNotice, folded, heading, muted, notice,
  offlineNotice, stack, verdictBadge,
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

/** @type {Record<string, string>} */
const STEPS = {queued: 'Waiting for the ports', connecting: 'Connecting the ranks'};

/** @param {Sweep['request']} request */
function earlierLink({resume, failed_links_of: repeated}) {
  return (resume || repeated) && el('a', {href: href('sweeps', resume || repeated)},
    `The sweep that it ${resume ? 'resumes' : 'repeats'}`);
}

/** @param {Sweep} sweep @param {import('./dom.js').Child} actions */
const sweepHeading = (sweep, actions) => heading(sweepTitle(sweep), {
  status: !sweep.plan && verdictBadge(sweep),
  about: [`${sweepMethod(sweep)} · ${format.time(sweep.created_at)}`,
    earlierLink(sweep.request), ...chips(sweep.request.test?.labels)],
  actions,
});

/** @param {Sweep} sweep what can be started from an ended one */
function sequels({id, state, request, summary}) {
  /** @param {string} text @param {Record<string, string>} parameters */
  const form = (text, parameters) => buttonLink(text, href('new-sweep', '', parameters));
  if (request.dry_run) return [form('Run it…', {like: id, dry_run: 'false'})];
  const completed = state === 'completed';
  const untested = Boolean(summary?.inconclusive);
  return [
    (!completed || untested) && !isCollective(request) && form('Resume…', {resume: id}),
    completed && (untested || Boolean(summary?.failed || summary?.suspects)) &&
      form('Repeat its failures…', {failed_links_of: id}),
    // A repeat measures the worst links alone, which are no standard.
    !request.failed_links_of && summary?.rails.some(({median}) => median) &&
      form('Compare with it…', {like: id, 'expect.baseline': id}),
    form('Run again…', {like: id}),
  ];
}

/** @param {Visit} visit @param {Sweep} sweep */
async function showResult(visit, sweep) {
  const summary = sweep.plan ? null : sweep.summary;
  const maps = summary?.links ? new SweepMaps(visit, sweep) : null;
  const [links] = await Promise.all([maps && linksCard(visit, sweep), maps?.show()]);
  if (visit.signal.aborted) return;
  const report = stack();
  const saves = [downloadButton(sweep.id, () => sweepFile(sweep, visit.signal), report),
    !sweep.plan && downloadButton(sweep.id, () => sweepCsv(sweep, visit.signal), report, 'csv')];
  fill(visit.root,
    sweepHeading(sweep, [...saves, ...sequels(sweep)]), report,
    sweep.error && faultNotice('bad', sweep.error),
    tables.suspectsSection(sweep),
    sweep.state === 'cancelled' &&
      notice('plain', 'Cancelled', 'What was measured until then is kept.'),
    sweep.warnings.map((warning) => faultNotice('unsure', warning)),
    sweep.plan && tables.planSection(sweep.plan),
    summary && [tables.summaryTiles(sweep, summary), collectivesCard(summary),
      loadedLatencyCard(summary), congestionCard(sweep)],
    fabricCard(sweep.topology, sweep.suspects, (sweep.plan ?? summary)?.coverage),
    summary && tables.leavesCard(summary),
    maps?.element,
    tables.lostHostsCard(sweep), tables.baselineCard(sweep),
    summary && [tables.incastCard(summary), tables.railsCard(sweep, summary)],
    links,
    folded('Settings', facts([['id', sweep.id], ...format.flatten(sweep.request)])));
  maps?.resume();
}

/** @param {import('./types.js').Progress} progress */
const progressCard = ({phase, round, rounds, links_done: done, links, collective}) =>
  card(PHASES[phase] ?? 'Finishing',
    el('progress', {'aria-label': 'Links tested', max: links, value: links && done}),
    links !== null && muted(`${format.count(done)} of ${format.plural(links, 'link')} · ` +
      `round ${round}, of ${rounds} planned`),
    collective && el('p', {}, STEPS[collective.step] ??
      `${collective.sizes_done} of ${format.plural(collective.sizes, 'size')} done`));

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
  const cancel = cancelButton('Cancel the sweep', path, report, visit.signal);
  /** @type {SweepMaps | null} */
  let maps = null;
  const refreshMaps = paced(async () => {
    if (sweep.state !== 'running' || !sweep.progress.links_done) return;
    maps = maps ?? new SweepMaps(visit, sweep);
    await maps.refresh();
    if (mapSlot.hasChildNodes()) return;
    fill(mapSlot, maps.element);
    maps.resume();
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
  // The reader may have moved about in the maps since.
  if (ended) await showResult({...visit, query: currentAddress().query}, ended);
}
