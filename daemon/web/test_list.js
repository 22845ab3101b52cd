// A table of tests.
import {href} from './address.js';
import {el} from './dom.js';
import * as format from './format.js';
import {figureText, method, title} from './test_terms.js';
import {buttonLink, chips, empty, muted, table, verdictBadge} from './widgets.js';

/** @typedef {import('./types.js').Test} Test */

export const noTests = () => empty('No tests yet',
  'Tests that this host starts or answers are kept here.', buttonLink('New test', '#/new-test'));

/**
 * @param {Test[]} tests summaries, as the history gives them
 * @param {(test: Test) => Node} [picker] makes a first column
 */
export const testTable = (tests, picker) => table(tests, [
  picker ? ['Pick', picker] : false,
  ['Hosts', (test) => el('a', {href: href('tests', test.id)}, title(test))],
  ['Verdict', verdictBadge],
  ['Test', method],
  ['Size', (test) => format.bytes(test.results[0]?.size_bytes), 'number'],
  ['Forward', (test) => figureText(test, test.results[0]?.forward), 'number'],
  ['Reverse', (test) => figureText(test, test.results[0]?.reverse), 'number'],
  ['Notes', ({error, warnings = [], request}) => [
    error && el('span', {class: 'chip bad'}, error.code),
    ...[...new Set(warnings.map(({code}) => code))].map(
      (code) => el('span', {class: 'chip unsure'}, code)),
    ...chips(request.labels)], 'prose'],
  ['Started', (test) => muted(format.time(test.created_at)), 'number'],
]);
