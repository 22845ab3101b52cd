// Light or dark: the system's choice, until the reader makes another.
import {keep, recall} from './storage.js';

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

const systemTheme = () => (systemIsDark.matches ? 'dark' : 'light');
const theme = () => recall('theme') || systemTheme();
const otherTheme = () => (theme() === 'dark' ? 'light' : 'dark');

/** @param {HTMLElement} button */
export function startTheme(button) {
  const apply = () => {
    document.documentElement.dataset.theme = theme();
    button.textContent = otherTheme() === 'dark' ? 'Dark' : 'Light';
    button.title = `Switch to the ${otherTheme()} theme`;
    window.dispatchEvent(new Event('themechange'));
  };
  button.addEventListener('click', () => {
    keep('theme', otherTheme() === systemTheme() ? '' : otherTheme(), true);
    apply();
  });
  systemIsDark.addEventListener('change', apply);
  apply();
}
