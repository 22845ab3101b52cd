// Labelled inputs, and a row of them that filters a list.
import {remember} from './address.js';
import {el} from './dom.js';
import {capital} from './format.js';
import {button} from './widgets.js';

/** @typedef {{name: string, example?: string, choices?: string[]}} Filter */

let serial = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [help]
 */
export function field(label, control, help) {
  control.id = `field-${++serial}`;
  if (help) control.setAttribute('aria-describedby', `${control.id}-help`);
  return el('div', {class: 'field'}, el('label', {for: control.id}, label), control,
    help && el('small', {id: `${control.id}-help`}, help));
}

/**
 * A list to choose from where there are choices, else a text box.
 * @param {Filter} kind `example` shows while it is empty
 * @param {string} value shown even when it is none of the choices, since it will be sent
 */
export function control({name, example, choices}, value) {
  if (!choices) {
    return el('input', {name, value, placeholder: example, spellcheck: 'false'});
  }
  return el('select', {name}, [...new Set(['', ...choices, value])].map((choice) =>
    el('option', {value: choice, selected: choice === value}, choice || example || 'any')));
}

/**
 * @param {Filter[]} filters
 * @param {URLSearchParams} query their first values; the address follows later ones
 * @param {(values: Record<string, string>) => void} onChange
 */
export function filterForm(filters, query, onChange) {
  const controls = filters.map((filter) => control(filter, query.get(filter.name) ?? ''));
  const values = () => Object.fromEntries(controls.map(({name, value}) => [name, value.trim()]));
  /** @param {Event} [event] */
  const apply = (event) => {
    event?.preventDefault();
    remember({...values(), pages: null});
    onChange(values());
  };
  const clear = () => {
    controls.forEach((each) => (each.value = ''));
    apply();
  };
  controls.filter((each) => each instanceof HTMLSelectElement).forEach(
    (select) => select.addEventListener('change', apply));
  const element = el('form', {class: 'filters', role: 'search', onsubmit: apply},
    controls.map((each) => field(capital(each.name), each)),
    el('button', {class: 'primary'}, 'Filter'), button('Clear', clear));
  return {element, values};
}
