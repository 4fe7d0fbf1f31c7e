// The pieces that a page is laid out with.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./text.js";

/**
 * @import { Child } from "./dom.js"
 * @typedef {"good" | Api.Severity} Tone
 */

/** @param {string} title @param {{ above?: Child, beside?: Child, below?: Child, actions?: Child }} [parts] */
export function heading(title, { above, beside, below, actions } = {}) {
  return h(
    "div.heading",
    null,
    h(
      "div",
      null,
      above && h("p.above", null, above),
      h("div.title", null, h("h1", null, title), beside),
      below && h("p.below", null, below),
    ),
    actions && h("div.actions", null, actions),
  );
}

/** @param {string} title @param {Child} content @param {Child} [actions] */
export function card(title, content, actions) {
  const top = h("div.top", null, h("h2", null, title), actions && h("div.actions", null, actions));
  return h("section.card", { key: title, "aria-label": title }, top, content);
}

/** @param {...Child} content */
export const padded = (...content) => h("div.padded", null, content);
/** Side by side, where there is room. @param {...Child} cards */
export const columns = (...cards) => h("div.columns", null, cards);
/** @param {...Child} content */
export const faint = (...content) => h("span.faint", null, content);
/** @param {string} text */
export const code = (text) => h("code", null, text);

/** @param {Child[]} items @param {string} [separator] */
export function joined(items, separator = ", ") {
  return items.map((item, index) => [index > 0 && separator, item]);
}

/** @param {string} text @param {string} [meaning] */
export function badge(text, meaning) {
  return h("abbr.badge", { title: meaning }, text);
}

/** @param {Tone} tone @param {string} text */
export function status(tone, text) {
  return h("span.status", { class: tone }, text);
}

/** @param {Tone} tone @param {...Child} content */
export function notice(tone, ...content) {
  const role = tone === "critical" ? "alert" : "status";
  return h("div.callout", { key: tone, class: tone, role }, icon(tone), h("div", null, content));
}

/** @param {string} title @param {Child} advice @param {Child} [actions] */
export function emptyState(title, advice, actions, titleTag = "p") {
  return h(
    "div.empty",
    null,
    h(`${titleTag}.what`, null, title),
    h("p", null, advice),
    actions && h("div.actions", null, actions),
  );
}

/** A pair without a value is left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false);
  return h(
    "dl.facts",
    null,
    known.map(([name, value]) => h("div", { key: name }, h("dt", null, name), h("dd", null, value))),
  );
}

/** @param {{ label: string, value: string, note?: Child, href?: string }[]} figures */
export function tiles(figures) {
  const tile = (/** @type {(typeof figures)[0]} */ { label, value, note, href }) =>
    h(
      href ? "a.tile" : "div.tile",
      { key: label, href },
      h("span", null, label),
      h("strong", null, value),
      note && h("small", null, note),
    );
  return h("div.tiles", null, figures.map(tile));
}

/** @param {{ label: Child, href: string, isOpen: boolean }[]} entries */
export function tabs(entries, look = "tabs", label = t("Views")) {
  const tab = (/** @type {(typeof entries)[0]} */ { label, href, isOpen }) =>
    h("a", { href, "aria-current": isOpen && "page" }, label);
  return h(`nav.${look}`, { "aria-label": label }, entries.map(tab));
}

/** @param {number} share From 0 to 1. @param {Tone} [tone] */
export function gauge(share, tone = "good") {
  return h("span.gauge", { class: tone }, h("span", { style: { width: `${Math.min(1, share) * 100}%` } }));
}
