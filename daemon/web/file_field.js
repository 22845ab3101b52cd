// A request's field that takes the text of files, which is too long for an address or a command.
import {el} from './dom.js';

/** @param {string} name */
export const fileControl = (name) => el('input', {name, type: 'file', multiple: true});

/**
 * A sweep keeps its files, and its request then has a reference to them.
 * @param {string} reference
 */
export function earlierFiles(reference) {
  const box = el('input', {type: 'checkbox', checked: true});
  return {
    element: el('label', {class: 'tick'}, box, 'Or keep the earlier sweep\'s'),
    text: () => (box.checked ? reference : ''),
  };
}

/** @param {HTMLInputElement | HTMLSelectElement} control @returns {File[]} */
export const filesOf = (control) => ('files' in control ? [...control.files ?? []] : []);

/**
 * FileReader follows a byte order mark, as File.text() does not, and spreadsheets save UTF-16.
 * @param {File} file
 * @returns {Promise<string>}
 */
export const readText = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(String(reader.result));
  reader.onerror = () => reject(
    new Error(`${file.name} cannot be read. If it has changed, choose it again.`));
  reader.readAsText(file);
});
