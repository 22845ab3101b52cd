// A form made from a request's schema, so that a new field of the API shows here by itself.
import {href, remember} from './address.js';
import {Problem, post} from './api.js';
import {curlCard} from './curl.js';
import {el, fill} from './dom.js';
import {control, field} from './fields.js';
import {leaves, takes, toRequest} from './request_text.js';
import {folded, problemNotice, row, stack} from './widgets.js';

/** @typedef {import('./types.js').Schema} Schema */
/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

/**
 * @typedef {object} Plan
 * @property {'tests' | 'sweeps'} collection
 * @property {boolean} automaticTls
 * @property {string} action the button's text
 * @property {Schema} schema
 * @property {Record<string, [label: string, example?: string]>} common the fields shown first
 * @property {Record<string, string>} texts the first values
 */

/** @param {Schema} schema */
function choicesOf(schema) {
  if (takes(schema, 'boolean') && !takes(schema, 'integer')) return ['true', 'false'];
  return schema.enum?.filter((choice) => choice !== null).map(String);
}

/** @param {Plan} plan @param {string} path @param {Schema} schema */
function makeControl({common, texts}, path, schema) {
  const choices = choicesOf(schema);
  const usual = schema.default == null ? choices && 'default' : `default (${schema.default})`;
  const example = common[path]?.[1];
  return control({name: path, choices, example: example ? `e.g. ${example}` : usual},
    texts[path] ?? '');
}

/**
 * Takes the reader to the field that the daemon refused.
 * @param {Control[]} controls
 * @param {unknown} error
 */
function pointAt(controls, error) {
  const pointer = error instanceof Problem ? `${error.pointer}/` : '';
  const refused = controls.find(({name}) => pointer.startsWith(`/${name.replaceAll('.', '/')}/`));
  refused?.setAttribute('aria-invalid', 'true');
  refused?.closest('details')?.setAttribute('open', '');
  refused?.focus();
}

/** @param {Plan} plan */
function makeFields(plan) {
  const all = leaves(plan.schema).map(([path, schema]) => {
    const input = makeControl(plan, path, schema);
    return {path, input, element: field(plan.common[path]?.[0] ?? path, input, schema.description)};
  });
  const first = Object.keys(plan.common).flatMap((path) => all.filter((one) => one.path === path));
  const rest = all.filter((one) => !first.includes(one));
  /** @param {typeof all} some */
  const grid = (some) => el('div', {class: 'fields'}, some.map(({element}) => element));
  const advanced = folded('All other settings', grid(rest));
  advanced.open = rest.some(({input}) => input.value);
  return {controls: [...first, ...rest].map(({input}) => input), common: grid(first), advanced};
}

/** @param {Plan} plan */
export function startForm(plan) {
  const {controls, common, advanced} = makeFields(plan);
  const curl = curlCard(`v1/${plan.collection}`, plan.automaticTls);
  const report = stack();
  const start = el('button', {class: 'primary'}, plan.action);
  const texts = () => Object.fromEntries(controls.map(({name, value}) => [name, value.trim()]));
  const request = () => toRequest(plan.schema, texts());
  const changed = () => {
    controls.forEach((each) => each.removeAttribute('aria-invalid'));
    curl.show(request());
    remember({...texts(), like: null});
  };
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    start.disabled = true;
    try {
      const reply = await post(`v1/${plan.collection}`, request());
      location.assign(href(plan.collection, reply.id));
    } catch (error) {
      fill(report, problemNotice(error));
      pointAt(controls, error);
    }
    start.disabled = false;
  };
  curl.show(request());
  return el('form', {class: 'sidebar', onsubmit, oninput: changed, onchange: changed},
    stack(el('div', {class: 'card'}, common, row(start)), advanced),
    stack(report, curl.element));
}
