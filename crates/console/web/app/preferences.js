// What a user has chosen in this browser.

const DEFAULTS = { theme: "", language: "", refresh: "5", range: "600", vhost: "", columns: "{}" };

/** @param {keyof typeof DEFAULTS} name */
export function preference(name) {
  return localStorage.getItem(`leveret.${name}`) ?? DEFAULTS[name];
}

/** @param {keyof typeof DEFAULTS} name @param {string} value */
export function prefer(name, value) {
  localStorage.setItem(`leveret.${name}`, value);
}
