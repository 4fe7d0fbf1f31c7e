// Showing settings, and editing them in a form.

import { choice, field, fields, folded, group, input } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { plain } from "../ui/format.js";
import { badge, faint, joined } from "../ui/layout.js";
import { Mistake } from "../ui/mistake.js";
import { TableEditor } from "../ui/table-editor.js";
import { t } from "../ui/text.js";
import { argumentName, SETTINGS } from "./catalogue.js";
import { DURATION } from "./setting-kinds.js";

/**
 * @import { Values } from "../ui/form.js"
 * @import { Section, Setting } from "./catalogue.js"
 */

/** @param {string} key */
const settingOf = (key) => SETTINGS.find((setting) => setting.key === key);

/** @param {string} key @param {unknown} value */
export function settingText(key, value) {
  const kind = settingOf(key)?.kind;
  return value == null ? t("off") : (kind?.show ?? kind?.write ?? plain)(value);
}

/** @param {Api.Table} definition By policy key. */
export function definitionView(definition) {
  const pair = (/** @type {[string, unknown]} */ [key, value]) =>
    h("li", { key }, faint(`${key} `), settingText(key, value));
  return h("ul.pairs", null, Object.entries(definition).map(pair));
}

/** @param {Api.Consequences["changes"]} changes */
export function changesView(changes) {
  const change = (/** @type {(typeof changes)[0]} */ { key, before, after }) =>
    h(
      "li",
      { key, class: after == null && "lost" },
      `${settingOf(key)?.label ?? key}: `,
      joined([faint(settingText(key, before)), h("strong", null, settingText(key, after))], " → "),
    );
  return changes.length ? h("ul.changes", null, changes.map(change)) : faint(t("No value in force changes."));
}

/** @param {Api.Features} object A queue or an exchange. */
function settingsInUse({ arguments: declared = {}, overrides = {}, effective_policy_definition: policies = {} }) {
  return SETTINGS.filter((setting) => {
    const value =
      setting.key in overrides ? overrides[setting.key] : (declared[argumentName(setting)] ?? policies[setting.key]);
    return value != null && value !== false;
  });
}

/** @param {Api.Features} queue */
export const deduplicates = (queue) => settingsInUse(queue).some(({ badge }) => badge === "Dedup");

/** @param {Api.Features} object A queue or an exchange. */
export function badges(object) {
  const flags = [
    object.stream && badge("Stream", t("A log, which keeps its messages after they are read")),
    object.durable && badge("D", t("Durable")),
    object.auto_delete && badge("AD", t("Auto-delete")),
    object.exclusive && badge("Excl", t("Exclusive")),
    object.internal && badge("I", t("Internal")),
  ];
  const meanings = new Map(settingsInUse(object).map((setting) => [setting.badge, setting.label]));
  return h(
    "span.badges",
    null,
    flags,
    [...meanings].map(([text, meaning]) => text && badge(text, meaning)),
  );
}

/** @param {Setting} setting @param {unknown} value @param {string} [term] */
export function settingField({ key, kind, label, help, example }, value, term = key) {
  const props = { name: key, value: value == null ? "" : kind.write(value) };
  const control = kind.options
    ? choice([["", t("Not set")], ...kind.options], props)
    : input(key, { ...props, placeholder: example && t("e.g. {example}", { example }) });
  return field(label, control, { help, term });
}

/** Undefined for an empty field. A value that was not edited keeps its spelling. @param {Setting} setting @param {Values} values @param {unknown} before */
export function readSetting({ key, kind, label }, values, before) {
  const text = values.text(key);
  if (before != null && text === kind.write(before).trim()) return before;
  return text ? values.read(key, () => kind.read(text, label)) : undefined;
}

/** A field for each known setting, and free rows for the rest. */
export class SettingsEditor {
  #sections;
  #nameOf;
  #given;
  #others;

  /** @param {Section[]} sections @param {"arguments" | "policy"} purpose @param {Api.Table} [given] */
  constructor(sections, purpose, given = {}) {
    this.#sections = sections;
    this.#nameOf = purpose === "arguments" ? argumentName : (/** @type {Setting} */ setting) => setting.key;
    this.#given = given;
    const known = this.#settings.map(this.#nameOf);
    this.#others = new TableEditor(
      "other",
      Object.fromEntries(Object.entries(given).filter(([name]) => !known.includes(name))),
    );
  }

  get #settings() {
    return this.#sections.flatMap((section) => section.settings);
  }

  /** @param {Values} values */
  read(values) {
    const table = this.#others.read(values);
    for (const setting of this.#settings) {
      const name = this.#nameOf(setting);
      const value = readSetting(setting, values, this.#given[name]);
      if (value === undefined) continue;
      if (name in table) throw new Mistake(t("“{name}” is given twice.", { name }), { fields: [setting.key] });
      table[name] = value;
    }
    return table;
  }

  view() {
    const section = (/** @type {Section} */ { title, settings, isRare }) => {
      const names = settings.map(this.#nameOf);
      const content = fields(
        settings.map((setting, index) => settingField(setting, this.#given[names[index]], names[index])),
      );
      return isRare
        ? folded(
            title,
            content,
            names.some((name) => name in this.#given),
          )
        : group(title, content);
    };
    const hasDurations = this.#settings.some(({ kind }) => kind === DURATION);
    return [
      hasDurations &&
        h("p.help", null, t("A duration takes a unit, as in 30s, 5m, 2h or 7d. A bare number is milliseconds.")),
      this.#sections.map(section),
      this.#others.view(t("Add another key")),
    ];
  }
}
