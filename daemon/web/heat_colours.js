// What colour a link gets, and the legend that says so.
import {el} from './dom.js';
import {percent} from './format.js';

const SHADES = 64;

/** @param {string} hex as #rrggbb */
const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

/**
 * The current theme's colours.
 * @param {number} worst the share of the reference at which the ramp begins
 */
export function readPalette(worst) {
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const colour = (name) => style.getPropertyValue(`--${name}`).trim();
  const stops = ['heat-0', 'heat-1', 'heat-2'].map((name) => channels(colour(name)));
  const ramp = Array.from({length: SHADES}, (_, shade) => {
    const at = shade / (SHADES - 1) * (stops.length - 1);
    const stop = Math.min(Math.floor(at), stops.length - 2);
    return `rgb(${stops[stop].map((from, i) => from + (stops[stop + 1][i] - from) * (at - stop))})`;
  });
  const [broken, untested, dropped, blank] =
    ['heat-broken', 'heat-untested', 'good-tint', 'sunken'].map(colour);
  return {
    muted: colour('muted'),
    text: colour('text'),
    card: colour('card'),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    /**
     * @param {string} verdict a letter of the matrix
     * @param {number | null} share of the reference, where more is better
     */
    cell(verdict, share) {
      if (verdict === '-') return blank;
      if (verdict === 'd') return dropped;
      if (verdict === 'i') return untested;
      if (share === null) return verdict === 'f' ? broken : ramp[SHADES - 1];
      const at = Math.min(Math.max((share - worst) / (1 - worst), 0), 1);
      // A failed link is never blue, however near the reference it is.
      return ramp[Math.round((verdict === 'f' ? Math.min(at, 0.5) : at) * (SHADES - 1))];
    },
  };
}

/** @param {string} name */
const swatch = (name) => el('span', {class: `swatch ${name}`});

/**
 * @param {{ofRates: boolean, worst: number, reference: string, dropped: boolean}} scale
 *     `reference` is a phrase, such as "the median"
 */
export const heatLegend = ({ofRates, worst, reference, dropped}) => el('div',
  {class: 'legend muted'},
  el('span', {}, ofRates ? percent(worst) : `${Number((1 / worst).toPrecision(3))} times`,
    swatch('ramp'), ofRates ? `100% of ${reference}` : reference),
  el('span', {}, '✕ failed'),
  el('span', {}, swatch('broken'), 'failed with no figure'),
  el('span', {}, swatch('untested'), 'inconclusive'),
  dropped && el('span', {}, swatch('dropped'), 'no longer kept'));
