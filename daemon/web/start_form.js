// A form made from a request's schema, so that a new field of the API shows here by itself.
import {href, remember} from './address.js';
import {Problem, post} from './api.js';
import {curlCard} from './curl.js';
import {el, fill} from './dom.js';
import {control, field} from './fields.js';
import {earlierFiles, fileControl, filesOf, readText} from './file_field.js';
import {leaves, takes, toRequest} from './request_text.js';
import {folded, problemNotice, row, stack} from './widgets.js';

/** @typedef {import('./types.js').Schema} Schema */
/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

/**
 * @typedef {object} Plan
 * @property {import('./types.js').Collection} collection
 * @property {import('./types.js').Host} host
 * @property {string} action the button's text
 * @property {Schema} schema
 * @property {Record<string, [label: string, example?: string]>} common the fields shown first
 * @property {Record<string, string>} texts the first values
 * @property {string} [fileField] the one that takes the text of files
 */

/** @param {Schema} schema */
function choicesOf(schema) {
  if (takes(schema, 'boolean') && !takes(schema, 'integer')) return ['true', 'false'];
  return schema.enum?.filter((choice) => choice !== null).map(String);
}

/** @param {Plan} plan @param {string} path @param {Schema} schema */
function makeControl({common, texts, fileField}, path, schema) {
  if (path === fileField) return fileControl(path);
  const choices = choicesOf(schema);
  const fallback = schema.default;
  const usual = fallback == null ? choices && 'default' : `default (${fallback})`;
  const example = common[path]?.[1];
  return control({name: path, choices, example: example ? `e.g. ${example}` : usual},
    texts[path] ?? '');
}

/**
 * Shows a refusal beside the field that it is about, and takes the reader there.
 * @param {Control[]} controls
 * @param {unknown} error
 * @returns {boolean} false when it is about no one field
 */
function pointAt(controls, error) {
  if (!(error instanceof Problem)) return false;
  const refused = controls.find(
    ({name}) => `${error.pointer}/`.startsWith(`/${name.replaceAll('.', '/')}/`));
  if (!refused) return false;
  const file = filesOf(refused).find((_, index) => error.pointer === `/${refused.name}/${index}`);
  refused.setAttribute('aria-invalid', 'true');
  refused.after(
    el('p', {class: 'refusal', role: 'alert'}, file && `${file.name}: `, error.message));
  refused.closest('details')?.setAttribute('open', '');
  refused.focus({preventScroll: true});
  refused.parentElement?.scrollIntoView({block: 'center'});
  return true;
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

/** @param {Plan} plan @param {AbortSignal} signal */
export function startForm(plan, signal) {
  const {controls, common, advanced} = makeFields(plan);
  const curl = curlCard(`v1/${plan.collection}`, plan.host.automatic_tls);
  const report = stack();
  const start = el('button', {class: 'primary', disabled: plan.host.read_only}, plan.action);
  const {fileField = ''} = plan;
  const earlier = plan.texts[fileField] ? earlierFiles(plan.texts[fileField]) : null;
  controls.find(({name}) => name === fileField)?.after(earlier?.element ?? '');
  const files = () => controls.flatMap(filesOf);
  const reference = () => (earlier && !files().length ? earlier.text() : '');
  const texts = () => Object.fromEntries(
    controls.map(({name, value}) => [name, name === fileField ? reference() : value.trim()]));
  const request = () => toRequest(plan.schema, texts());
  const showCurl = () => curl.show(request(), fileField, files().map(({name}) => name));
  const clearRefusal = () => {
    controls.forEach((each) => each.removeAttribute('aria-invalid'));
    document.querySelector('.refusal')?.remove();
    fill(report);
  };
  const noted = () => {
    showCurl();
    // A field reports its change as it loses the focus, when the address may be the next page's.
    if (!signal.aborted) remember({...texts(), like: null});
  };
  const changed = () => {
    clearRefusal();
    noted();
  };
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    clearRefusal();
    start.disabled = true;
    try {
      const contents = await Promise.all(files().map(readText));
      const reply = await post(`v1/${plan.collection}`,
        {...request(), ...contents.length ? {[fileField]: contents} : {}});
      location.assign(href(plan.collection, reply.id));
    } catch (error) {
      if (!pointAt(controls, error)) {
        fill(report, problemNotice(error));
        report.scrollIntoView({block: 'nearest'});
      }
    }
    start.disabled = false;
  };
  showCurl();
  return el('form', {class: 'sidebar', onsubmit, oninput: changed, onchange: noted},
    stack(el('div', {class: 'card'}, common, row(start), report), advanced),
    stack(curl.element));
}
