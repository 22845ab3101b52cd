// Making elements. A string always becomes a text node, so data can never become markup.

/** @typedef {Node | string | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | Function>} Attributes */

/**
 * Replaces an element's children, leaving out those that are null or false.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(.../** @type {(Node | string)[]} */ (children.flat().filter(Boolean)));
}

/**
 * Like fill, but where nothing would change it keeps the focus and any selected text.
 * @param {Element} element
 * @param {Child[]} children
 */
export function refill(element, ...children) {
  const next = /** @type {Element} */ (element.cloneNode());
  fill(next, ...children);
  if (!next.isEqualNode(element)) fill(element, [...next.childNodes]);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes a function named onEVENT listens for that event
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      element.addEventListener(name.slice('on'.length), /** @type {EventListener} */ (value));
    } else if (value != null && value !== false) {
      element.setAttribute(name, value === true ? '' : String(value));
    }
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * Calls `draw` once the element has a width, and whenever that changes.
 * @param {Element} element
 * @param {() => void} draw
 */
export function onResize(element, draw) {
  let width = 0;
  const observer = new ResizeObserver(() => {
    // An element that has never had a width is still on its way into the page.
    if (!element.isConnected && width) {
      observer.disconnect();
    } else if (element.clientWidth !== width) {
      width = element.clientWidth;
      requestAnimationFrame(draw);
    }
  });
  observer.observe(element);
}
