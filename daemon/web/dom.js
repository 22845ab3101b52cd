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
 * Gives `old` the attributes and children of `next`, changing only what differs.
 * @param {Element} old
 * @param {Element} next
 */
function update(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [had, wanted] = [[...old.childNodes], [...next.childNodes]];
  had.forEach((node, i) => {
    const other = wanted[i];
    if (!other) {
      node.remove();
    } else if (node instanceof Element && node.nodeName === other.nodeName) {
      update(node, /** @type {Element} */ (other));
    } else if (!node.isEqualNode(other)) {
      node.replaceWith(other);
    }
  });
  old.append(...wanted.slice(had.length));
}

/**
 * Like fill, but it keeps the elements that are there, and so the focus, a click that has begun,
 * and selected text that did not change. The children must have no listeners of their own.
 * @param {Element} element
 * @param {Child[]} children
 */
export function refill(element, ...children) {
  const next = /** @type {Element} */ (element.cloneNode());
  fill(next, ...children);
  update(element, next);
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
