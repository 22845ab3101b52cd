// What the browser keeps for this daemon. Where it refuses, things last until a reload.

/** @type {Map<string, string>} */
const fallback = new Map();

/** @param {string} name one proxy may serve several daemons, each under its own path */
const keyOf = (name) => location.pathname.slice(1) + name;

/** @param {string} name */
export function recall(name) {
  try {
    return sessionStorage.getItem(keyOf(name)) ?? localStorage.getItem(keyOf(name));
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
    sessionStorage.removeItem(keyOf(name));
    localStorage.removeItem(keyOf(name));
    if (value) (lasting ? localStorage : sessionStorage).setItem(keyOf(name), value);
  } catch {
    fallback.set(name, value);
  }
}
