// One test: live while it runs, then its result.
import {href, remember} from './address.js';
import {get, pathOf, post} from './api.js';
import {key} from './chart.js';
import {el, fill} from './dom.js';
import {follow} from './events.js';
import * as format from './format.js';
import {
  distributionCard, keptSamples, sizeCard, timeChart, timeSeries, tracesOf,
} from './test_charts.js';
import {checksCard, countersCard, endpointsCard, figuresCard} from './test_tables.js';
import * as terms from './test_terms.js';
import {
  buttonLink, chips, columns, downloadButton, facts, faultNotice, folded, heading, notice,
  offlineNotice, stack, tile, tiles, verdictBadge, workButton,
} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */
/** @typedef {import('./types.js').Result} Result */

const MOST_LIVE_SAMPLES = 4000;

/** @param {Test} test @param {import('./dom.js').Child} actions */
const testHeading = (test, actions) => heading(terms.title(test), {
  status: verdictBadge(test),
  about: [`${terms.method(test)} · ${format.time(test.created_at)}`, ...chips(test.request.labels)],
  actions,
});

/** @param {Test} test */
export const testNotices = (test) => [
  test.error && faultNotice(test.verdict === 'fail' ? 'bad' : 'unsure', test.error,
    `on ${terms.sideName(test, test.error.side)}, at the ${test.error.stage} stage`),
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
      return [tile(label(), main, `median ${what} ${at}`),
        tile(label(), format.nanoseconds(flow?.latency?.p99_ns), '99th percentile')];
    }),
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
 * @param {Node | false} [action]
 */
export function testResult(test, query, action) {
  const {headline, chart, chooser} = chosenSize(test, query.get('size'));
  const samples = keptSamples(test);
  return stack(
    testHeading(test, [chooser, downloadButton(test), action]),
    testNotices(test), headline,
    columns(chart, sizeCard(tracesOf(test)),
      samples.length > 0 && timeChart(test, samples).element),
    checksCard(test), figuresCard(test),
    columns(endpointsCard(test), countersCard(test)),
    folded('Effective settings', facts([['id', test.id], ...format.flatten(test.request)])));
}

/** @param {import('./types.js').Visit} visit @param {Test} test */
function showResult({root, query}, test) {
  // The request names the initiator's peer, so on the other host it would be another test.
  fill(root, testResult(test, query, test.role === 'initiator' &&
    buttonLink('Run again…', href('new-test', '', {like: test.id}))));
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
  const [top, report, headline] = [stack(), stack(), tiles()];
  const cancel = workButton('Cancel the test', report, () => post(`${path}/cancel`));
  const samples = keptSamples(test);
  const {chart, element} = timeChart(test, samples);
  const drawFigures = () => {
    const series = timeSeries(test, samples);
    const size = samples[samples.length - 1]?.size_bytes;
    fill(headline, series.map(({points, ...trace}) => tile([key(trace), trace.name],
      terms.unitOf(test)(points[points.length - 1]?.[1]),
      size ? `latest interval, at ${format.bytes(size)}` : 'no figure yet')));
    chart.show(series);
  };
  fill(top, testHeading(test, cancel));
  fill(visit.root, top, report,
    test.role === 'initiator' && test.request.interval_s && [headline, element]);
  await follow(path, visit.signal, (name, data) => {
    if (name === 'state') {
      test = data;
      fill(top, testHeading(test, cancel), waitNotice(test));
      drawFigures();
    } else if (name === 'interval') {
      if (samples.push(data) > MOST_LIVE_SAMPLES) samples.shift();
      drawFigures();
    } else if (name === 'offline') {
      fill(top, testHeading(test, cancel), offlineNotice());
    } else if (name === 'result') {
      showResult(visit, data);
    }
  });
}

/** @param {import('./types.js').Visit} visit */
export async function testPage(visit) {
  /** @type {Test} */
  const test = await get(pathOf('tests', visit.id), visit.signal);
  if (test.verdict) showResult(visit, test);
  else await showLive(visit, test);
}
