// Translation. The English text is the key, so it must be written out in the call.

import { preference } from "../app/preferences.js";
import chinese from "../locales/zh-CN.js";

/**
 * @import { Child } from "./dom.js"
 * @typedef {string | [string, string]} Text A pair is for a `count` of one, and for any other.
 */

const wished = [preference("language"), ...navigator.languages].find((tag) => /^(en|zh)\b/i.test(tag));
export const language = wished?.toLowerCase().startsWith("zh") ? "zh-CN" : "en";

/**
 * A text whose `{names}` may be views. Numbers are formatted.
 * @param {Text} text
 * @param {Record<string, Child>} values
 * @returns {Child[]}
 */
export function tx(text, values) {
  const [one, other] = typeof text === "string" ? [text, text] : text;
  const translated = language === "zh-CN" ? chinese[other] : undefined;
  const parts = (translated ?? (values.count === 1 ? one : other)).split(/\{(\w+)\}/);
  return parts.map((part, index) => {
    const value = index % 2 === 0 ? part : values[part];
    return typeof value === "number" ? value.toLocaleString(language) : value;
  });
}

/** @param {Text} text @param {Record<string, string | number>} [values] */
export function t(text, values = {}) {
  return tx(text, values).join("");
}
