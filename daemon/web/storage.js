// What the browser keeps for this daemon. Where it refuses, things last until a reload.

/** @type {Map<string, string>} */
const fallback = new Map();

/** @param {string} name */
export function recall(name) {
  try {
    return sessionStorage.getItem(name) ?? localStorage.getItem(name);
  } catch {
    return fallback.get(name) ?? null;
  }
}

/**
 * @param {string} name
 * @param {string} value empty to forget it
 * @param {boolean} lasting whether it outlives the tab
 */
export function keep(name, value, lasting) {
  try {
    sessionStorage.removeItem(name);
    localStorage.removeItem(name);
    if (value) (lasting ? localStorage : sessionStorage).setItem(name, value);
  } catch {
    fallback.set(name, value);
  }
}
