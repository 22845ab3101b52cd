// One test: live while it runs, then its result.
import {href, remember} from './address.js';
import {get, pathOf} from './api.js';
import {cancelButton} from './cancel_button.js';
import {key} from './chart.js';
import {el, fill} from './dom.js';
import {follow} from './events.js';
import * as format from './format.js';
import {LiveFigures} from './live_figures.js';
import {distributionCard, keptSamples, sizeCard, timeChart, tracesOf} from './test_charts.js';
import {checksCard, countersCard, endpointsCard, figuresCard, loadCard} from './test_tables.js';
import * as terms from './test_terms.js';
import {
  buttonLink, chips, columns, downloadButton, facts, faultNotice, folded, heading, notice,
  offlineNotice, stack, tile, tiles, verdictBadge,
} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */
/** @typedef {import('./types.js').Result} Result */

const HEADLINE_MS = 500;
const MOST_MISSES = 4;

/** @param {Test} test @param {import('./dom.js').Child} actions */
const testHeading = (test, actions) => heading(terms.title(test), {
  status: verdictBadge(test),
  about: [`${terms.method(test)} · ${format.time(test.created_at)}`, ...chips(test.request.labels)],
  actions,
});

/**
 * The checks that gave this verdict, in words.
 * @param {Test} test
 * @param {'fail' | 'inconclusive'} verdict
 */
function checksNotice({checks, results}, verdict) {
  const lines = checks.filter((check) => check.verdict === verdict).map(
    ({name, detail, size_bytes: size}) => format.capital(
      `${size && results.length > 1 ? `at ${format.bytes(size)}, ` : ''}${detail ?? name}.`));
  const rest = lines.splice(MOST_MISSES);
  return lines.length > 0 && notice(verdict === 'fail' ? 'bad' : 'unsure',
    verdict === 'fail' ? 'An expectation was missed' : 'An expectation could not be judged',
    ...lines, rest.length > 0 && `And ${rest.length} more, under Checks.`);
}

/** @param {Test} test */
export const testNotices = (test) => [
  test.error && faultNotice(test.verdict === 'fail' ? 'bad' : 'unsure', test.error,
    `on ${terms.sideName(test, test.error.side)}, at the ${test.error.stage} stage`),
  checksNotice(test, 'fail'),
  test.state === 'completed' && checksNotice(test, 'inconclusive'),
  test.state === 'cancelled' &&
    notice('plain', 'Cancelled', 'What was measured until then is kept.'),
  ...test.warnings.map((warning) =>
    faultNotice('unsure', warning, `on ${terms.sideName(test, warning.side)}`)),
];

/** @param {Test} test @param {Result} result */
function resultTiles(test, result) {
  const at = `at ${format.bytes(result.size_bytes)}`;
  const traces = tracesOf(test);
  return tiles(
    traces.flatMap((trace) => {
      const flow = result[trace.direction];
      const label = () => [key(trace), trace.name];
      const main = terms.figureText(test, flow);
      if (terms.isBandwidth(test)) {
        return [tile(label(), main, `${format.amount(flow?.messages_per_s)} messages/s ${at}`)];
      }
      const what = format.words(flow?.latency?.definition ?? 'latency');
      /** @param {'p50_ns' | 'p99_ns'} member */
      const idle = (member) => (result.load ?
        ` under load; ${format.nanoseconds(flow?.idle_latency?.[member])} idle` : '');
      return [tile(label(), main, `median ${what} ${at}${idle('p50_ns')}`),
        tile(label(), format.nanoseconds(flow?.latency?.p99_ns),
          `99th percentile${idle('p99_ns')}`)];
    }),
    result.load && result.load.total.bits_per_s !== null &&
      tile('Load', format.rate(result.load.total.bits_per_s),
        test.request.load.direction === 'both' ? 'both directions together' : 'in one direction'),
    terms.isBandwidth(test) && traces.length > 1 && result.total.bits_per_s !== null &&
      tile('Both directions', format.rate(result.total.bits_per_s), 'at the same time'));
}

/**
 * The figures of one size, which the reader may choose.
 * @param {Test} test
 * @param {string | null} wanted
 */
function chosenSize(test, wanted) {
  const {results} = test;
  const [headline, chart] = [stack(), stack()];
  const usual = terms.isBandwidth(test) ? results[results.length - 1] : results[0];
  const first = results.find((result) => String(result.size_bytes) === wanted) ?? usual;
  /** @param {Result} result */
  const show = (result) => {
    fill(headline, resultTiles(test, result));
    fill(chart, distributionCard(tracesOf(test), result.size_bytes));
  };
  const select = el('select', {
    name: 'size',
    'aria-label': 'Message size',
    onchange() {
      remember({size: select.value});
      show(results[select.selectedIndex]);
    },
  }, results.map((result) => el('option', {value: result.size_bytes, selected: result === first},
    format.bytes(result.size_bytes))));
  if (first) show(first);
  return {headline, chart: chart.hasChildNodes() && chart, chooser: results.length > 1 && select};
}

/**
 * All of an ended test.
 * @param {Test} test
 * @param {URLSearchParams} query
 * @param {(actions: import('./dom.js').Leaf[]) => import('./dom.js').Child} top makes its heading
 */
export function testResult(test, query, top) {
  const {headline, chart, chooser} = chosenSize(test, query.get('size'));
  const samples = keptSamples(test);
  return stack(
    top([chooser, downloadButton(test.id, async () => [JSON.stringify(test, null, 2)])]),
    testNotices(test), headline,
    columns(chart, sizeCard(tracesOf(test)),
      samples.length > 0 && timeChart(test, samples).element),
    checksCard(test), figuresCard(test), loadCard(test),
    columns(endpointsCard(test), countersCard(test)),
    folded('Effective settings', facts([['id', test.id], ...format.flatten(test.request)])));
}

/** @param {import('./types.js').Visit} visit @param {Test} test */
function showResult({root, query}, test) {
  // The request names the initiator's peer, so on the other host it would be another test.
  const again = test.role === 'initiator' &&
    buttonLink('Run again…', href('new-test', '', {like: test.id}));
  fill(root, testResult(test, query, (actions) => testHeading(test, [...actions, again])));
}

/** @param {Test} test what keeps its chart empty */
function waitNotice(test) {
  if (test.queued_on) {
    return notice('plain', 'Waiting for a port',
      `It is in use on ${terms.sideName(test, test.queued_on)}.`);
  }
  if (test.role !== 'initiator') {
    return notice('plain', 'No live chart here',
      `${terms.localName(test)} started this test and has its live figures.`);
  }
  return !test.request.interval_s && notice('plain', 'No live chart',
    'This test was started without interval_s. Its result will show here.');
}

/** @param {import('./types.js').Visit} visit @param {Test} test */
async function showLive(visit, test) {
  const path = pathOf('tests', test.id);
  const [top, report] = [stack(), stack()];
  const cancel = cancelButton('Cancel the test', path, report, visit.signal);
  const figures = new LiveFigures(test);
  // A figure grows stale with no event to say so.
  const timer = setInterval(() => figures.drawHeadline(), HEADLINE_MS);
  fill(top, testHeading(test, cancel));
  fill(visit.root, top, report,
    test.role === 'initiator' && test.request.interval_s && figures.elements);
  await follow(path, visit.signal, (name, data) => {
    if (name === 'interval') return figures.add(data);
    if (name === 'state') {
      test = data;
      fill(top, testHeading(test, cancel), waitNotice(test));
      figures.update(test);
    } else if (name === 'past_intervals') {
      figures.update(test, data);
    } else if (name === 'offline') {
      fill(top, testHeading(test, cancel), offlineNotice());
    } else if (name === 'result') {
      showResult(visit, data);
    }
    return false;
  }).finally(() => clearInterval(timer));
}

/** @param {import('./types.js').Visit} visit */
export async function testPage(visit) {
  /** @type {Test} */
  const test = await get(pathOf('tests', visit.id), visit.signal);
  if (test.verdict) showResult(visit, test);
  else await showLive(visit, test);
}
