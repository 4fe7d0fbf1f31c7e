// Editing a field table, such as headers or arguments, as rows of name, value and type.

import { changing } from "../app/screen.js";
import { button, choice, input } from "./controls.js";
import { h } from "./dom.js";
import { plain } from "./format.js";
import { icon } from "./icons.js";
import { Mistake } from "./mistake.js";
import { anyNumber, json } from "./parse.js";
import { t } from "./text.js";

/** @import { Values } from "./form.js" */

/** @param {string} text @param {string} field */
function flag(text, field) {
  const word = text.trim().toLowerCase();
  if (word === "true" || word === "false") return word === "true";
  throw new Error(t("{field}: “{text}” is neither true nor false.", { field, text }));
}

/** @param {string} text @param {string} field */
function structure(text, field) {
  try {
    return json(text);
  } catch {
    throw new Error(t("{field}: “{text}” is not JSON.", { field, text }));
  }
}

/** @type {Record<string, { label: string, read: (text: string, field: string) => unknown }>} By `typeof`. */
const TYPES = {
  string: { label: t("Text"), read: (text) => text },
  number: { label: t("Number"), read: anyNumber },
  boolean: { label: t("True or false"), read: flag },
  object: { label: "JSON", read: structure },
};

export class TableEditor {
  #prefix;
  #rows;
  #made;

  /** @param {string} prefix Of its fields' names. @param {Api.Table} [table] */
  constructor(prefix, table = {}) {
    this.#prefix = prefix;
    this.#rows = Object.entries(table).map(([name, value], id) => ({ id, name, value, isNew: false }));
    this.#made = this.#rows.length;
  }

  /** @param {Values} values @returns {Api.Table} */
  read(values) {
    const table = new Map();
    for (const { id, value } of this.#rows) {
      const part = (/** @type {string} */ name) => values.exact(`${this.#prefix}-${id}-${name}`);
      const [name, text] = [part("name").trim(), part("value")];
      const place = { fields: [`${this.#prefix}-${id}-name`] };
      if (!name && text) throw new Mistake(t("The value “{text}” has no name.", { text }), place);
      if (table.has(name)) throw new Mistake(t("“{name}” is given twice.", { name }), place);
      // A field drops line ends, so a value that was not edited is kept as it came.
      const isUntouched = part("type") === typeof value && text === plain(value).replace(/[\r\n]/g, "");
      const read = () => (isUntouched ? value : TYPES[part("type")].read(text, name));
      if (name) table.set(name, values.read(`${this.#prefix}-${id}-value`, read));
    }
    return Object.fromEntries(table);
  }

  /** @param {string} addLabel */
  view(addLabel) {
    /** @type {[string, string][]} */
    const types = Object.entries(TYPES).map(([type, { label }]) => [type, label]);
    const rows = this.#rows.map(({ id, name, value, isNew }) => {
      const prefix = `${this.#prefix}-${id}`;
      const labelled = (/** @type {string} */ label) => ({ "aria-label": label, placeholder: label });
      const mount = (/** @type {HTMLElement} */ element) => isNew && element.focus();
      const drop = changing(() => (this.#rows = this.#rows.filter((row) => row.id !== id)));
      return h(
        "div.entry",
        { key: id },
        input(`${prefix}-name`, { ...labelled(t("Key")), value: name, mount }),
        input(`${prefix}-value`, { ...labelled(t("Value")), value: plain(value) }),
        choice(types, { name: `${prefix}-type`, "aria-label": t("Type of the value"), value: typeof value }),
        h("button.button", { type: "button", "aria-label": t("Remove this row"), onclick: drop }, icon("close")),
      );
    });
    const add = changing(() => this.#rows.push({ id: this.#made++, name: "", value: "", isNew: true }));
    return h("div.entries", null, rows, button([icon("add"), addLabel], add));
  }
}
