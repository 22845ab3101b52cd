// Acceptances: their list, and one of them with its progress, suspects, stages and report.
import {href} from './address.js';
import {call, get, pathOf} from './api.js';
import {cancelButton} from './cancel_button.js';
import {el, fill} from './dom.js';
import {follow} from './events.js';
import * as format from './format.js';
import {FILTERS} from './history_page.js';
import {showJobList} from './job_list.js';
import {lostHostsCard, suspectList, suspectNotice} from './sweep_tables.js';
import {hasEnded, hostsTitle} from './sweep_terms.js';
import {
  buttonLink, card, chips, downloadButton, facts, faultNotice, folded, heading, muted, notice,
  offlineNotice, row, stack, table, tile, tiles, verdictBadge,
} from './widgets.js';

/** @typedef {import('./types.js').Acceptance} Acceptance */
/** @typedef {Acceptance['stages'][number]} Stage */
/** @typedef {import('./types.js').Visit} Visit */

/** @type {Record<string, string>} */
const STAGES = {
  inventory: 'Inventory',
  ping: 'Pings',
  bandwidth: 'Bandwidth',
  latency: 'Latency',
  verify: 'Verified payloads',
  all_to_all: 'All-to-all',
  burn_in: 'Burn-in',
};

/** @param {string} name */
const stageTitle = (name) => STAGES[name] ?? name;

/** @param {Acceptance} acceptance */
const isPlan = (acceptance) =>
  acceptance.state === 'completed' && Boolean(acceptance.request.dry_run);

/** @param {Acceptance} acceptance */
const outcomeBadge = (acceptance) =>
  verdictBadge(isPlan(acceptance) ? {state: 'plan only', verdict: null} : acceptance);

/** @param {Acceptance[]} acceptances */
const acceptanceTable = (acceptances) => table(acceptances, [
  ['Acceptance', (each) => el('a', {href: href('acceptances', each.id)},
    hostsTitle('Acceptance', each))],
  ['Verdict', outcomeBadge],
  ['Ports', ({summary}) => format.count(summary?.ports), 'number'],
  ['Failed', ({summary}) => format.count(summary?.ports_failed), 'number'],
  ['Suspects', ({summary}) => format.count(summary?.suspects), 'number'],
  ['Labels', ({labels}) => chips(labels), 'prose'],
  ['Started', (each) => muted(format.time(each.created_at)), 'number'],
]);

/** @param {Visit} visit */
export const acceptanceListPage = (visit) => showJobList(visit, {
  noun: 'acceptance',
  purpose: 'An acceptance tests new hosts in every way, and gives a report to hand over.',
  filters: FILTERS,
  draw: acceptanceTable,
});

/** @param {Acceptance['progress']} progress */
const progressCard = ({stage, ratio, elapsed_s: elapsed, remaining_s: remaining}) =>
  card(stage ? `Running: ${stageTitle(stage)}` : 'Finishing',
    el('progress', {'aria-label': 'Share done', max: 1, value: remaining === null ? null : ratio}),
    muted(`${format.seconds(Math.round(elapsed))} so far`,
      remaining !== null && ` · about ${format.seconds(Math.ceil(remaining))} left`));

/** @param {Acceptance} acceptance */
function outcomeNotice(acceptance) {
  const {state, verdict, summary, progress} = acceptance;
  if (isPlan(acceptance)) {
    return notice('plain', `It would take about ${format.seconds(progress.estimated_s)}`,
      'That is without retests. Only the inventory was taken, and no traffic was sent.');
  }
  if (verdict === 'fail') return notice('bad', 'Not accepted', !summary.suspects && summary.detail);
  return verdict === 'pass' ? notice('good', 'Accepted', summary.detail) :
    notice('unsure', state === 'cancelled' ? 'Cancelled' : 'Inconclusive', summary.detail);
}

/** @param {Acceptance} acceptance */
const suspectsSection = ({suspects}) => suspects.length > 0 &&
  suspectList(suspects.map((suspect) => suspectNotice(suspect, null,
    ...suspect.also.map(
      ({reason, detail}) => [el('b', {}, `Also ${format.words(reason)}: `), detail]),
    muted(`Found in: ${suspect.stages.map(stageTitle).join(', ')}`))));

/** @param {Acceptance} acceptance */
function summaryTiles({summary}) {
  const {ports, ports_passed: passed, ports_failed: failed} = summary;
  return tiles(tile('Suspects', format.count(summary.suspects), 'over all stages'),
    tile('Ports that passed', `${format.count(passed)} of ${format.count(ports)}`,
      `${format.count(failed)} failed, ${format.count(ports - passed - failed)} not judged`),
    tile('Hosts', format.count(summary.hosts), ''),
    tile('Time', format.seconds(summary.duration_s), ''));
}

/** @param {Stage} stage */
const sweepLinks = ({sweeps}) => row(sweeps.map((id, index) =>
  el('a', {href: href('sweeps', id)}, sweeps.length > 1 ? String(index + 1) : 'Open')));

/** @param {Acceptance} acceptance */
const stagesCard = (acceptance) => card('Stages', table(acceptance.stages, [
  ['Stage', ({name}) => el('b', {}, stageTitle(name))],
  ['Result', (stage) => (stage.state === 'pending' && hasEnded(acceptance) ?
    muted('not run') : verdictBadge(stage))],
  (isPlan(acceptance) || !hasEnded(acceptance)) &&
    ['Estimate', (stage) => format.seconds(stage.estimated_s), 'number'],
  ['Links that passed', ({links, passed}) =>
    (links ? `${format.count(passed)} of ${format.count(links)}` : format.NONE), 'number'],
  ['Finding', ({detail}) => detail, 'prose'],
  ['Sweeps', sweepLinks],
]));

/** @param {Acceptance} acceptance what is the same while it runs and afterwards */
const findings = (acceptance) => [
  suspectsSection(acceptance),
  hasEnded(acceptance) && !isPlan(acceptance) && summaryTiles(acceptance),
  stagesCard(acceptance),
  lostHostsCard(acceptance),
  ...acceptance.warnings.map((each) => faultNotice('unsure', each, stageTitle(each.stage))),
];

/** @param {Acceptance} acceptance @param {import('./dom.js').Child} actions */
const acceptanceHeading = (acceptance, actions) => heading(hostsTitle('Acceptance', acceptance), {
  status: outcomeBadge(acceptance),
  about: [format.time(acceptance.created_at), ...chips(acceptance.labels)],
  actions,
});

/**
 * A plain link could not send the token.
 * @param {Visit} visit
 * @param {Element} trouble
 * @param {string} route
 * @param {string} type
 * @param {string} what
 */
const saveButton = ({id, signal}, trouble, route, type, what) => downloadButton(`acceptance-${id}`,
  async () => [await (await call(pathOf('acceptances', id) + route, {signal})).blob()],
  trouble, type, what);

/** @param {Visit} visit @param {Acceptance} acceptance */
function showResult(visit, acceptance) {
  const {id, error, request} = acceptance;
  const trouble = stack();
  /** @param {string} text @param {Record<string, string>} changes */
  const form = (text, changes) =>
    buttonLink(text, href('new-acceptance', '', {like: id, ...changes}));
  const report = saveButton(visit, trouble, '/report', 'html', 'the report');
  report.classList.add('primary');
  fill(visit.root,
    acceptanceHeading(acceptance, isPlan(acceptance) ? form('Run it…', {dry_run: 'false'}) : [
      report, saveButton(visit, trouble, '/junit', 'xml', 'JUnit'),
      saveButton(visit, trouble, '', 'json', 'JSON'),
      acceptance.state === 'completed' && form('Compare with it…', {baseline: id}),
      form('Run again…', {}),
    ]), trouble,
    error ? faultNotice('bad', error) : outcomeNotice(acceptance), findings(acceptance),
    folded('Settings', facts([['id', id], ...format.flatten(request)])));
}

/**
 * Resolves to the acceptance as it was last seen.
 * @param {Visit} visit
 * @param {Acceptance} acceptance
 */
async function showLive(visit, acceptance) {
  const path = pathOf('acceptances', acceptance.id);
  const [top, trouble, status, found] = [stack(), stack(), stack(), stack()];
  const actions = [saveButton(visit, trouble, '/report', 'html', 'the report so far'),
    cancelButton('Cancel the acceptance', path, trouble, visit.signal)];
  fill(top, acceptanceHeading(acceptance, actions));
  fill(visit.root, top, trouble, status, found);
  await follow(path, visit.signal, (name, data) => {
    const {stage, suspects} = acceptance.progress;
    if (name === 'state' || name === 'result') acceptance = data;
    if (name === 'progress') acceptance.progress = data;
    if (name === 'state') {
      fill(top, acceptanceHeading(acceptance, actions));
      fill(found, findings(acceptance));
    }
    fill(status, name === 'offline' ? offlineNotice() : progressCard(acceptance.progress));
    // A new stream begins with the whole document.
    return name === 'progress' && (data.stage !== stage || data.suspects !== suspects);
  });
  return acceptance;
}

/** @param {Visit} visit */
export async function acceptancePage(visit) {
  /** @type {Acceptance} */
  const first = await get(pathOf('acceptances', visit.id), visit.signal);
  const last = hasEnded(first) ? first : await showLive(visit, first);
  if (hasEnded(last)) showResult(visit, last);
}
