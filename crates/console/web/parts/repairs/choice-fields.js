// The part of a form that says which messages a repair or an export is for.

import { changing } from "../../app/screen.js";
import { choice, field, fields, input } from "../../ui/controls.js";
import { h, valueOf } from "../../ui/dom.js";
import { Mistake } from "../../ui/mistake.js";
import { milliseconds, positiveNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";
import { STATES } from "../messages.js";
import { outcomeText } from "../outcomes.js";
import { UNDELIVERED, UNDELIVERED_REASONS } from "../undelivered.js";

/**
 * @import { Values } from "../../ui/form.js"
 * @import { Holder } from "./holder.js"
 */

const DEATHS = ["rejected", "expired", "maxlen", "delivery_limit"];

/** A bare number could be meant as seconds, and would then choose far more. @param {Values} values @param {string} name @param {string} label */
function readAge(values, name, label) {
  return values.read(name, (text) => {
    if (/\d$/.test(text.normalize("NFKC"))) throw new Error(t("Give a unit, as in 90s, 12h or 7d."));
    return text ? `${milliseconds(text, label)}ms` : undefined;
  });
}

export class ChoiceFields {
  #holder;
  #cursors;
  #extent;

  /** @param {Holder} holder @param {string[]} cursors Of the ticked messages. @param {"matching" | "all"} usual */
  constructor(holder, cursors, usual = "matching") {
    this.#holder = holder;
    this.#cursors = cursors;
    this.#extent = cursors.length > 0 ? "ticked" : /** @type {string} */ (usual);
  }

  /** @param {Values} values @returns {Api.Choice} */
  read(values) {
    if (this.#extent === "ticked") return { cursors: this.#cursors };
    if (this.#extent === "all") return { all: true };
    const ids = values
      .text("ids")
      .split("\n")
      .map((id) => id.trim())
      .filter(Boolean);
    const [header, value] = [values.text("header"), values.exact("header-value")];
    if (value && !header) {
      throw new Mistake(t("The value “{text}” has no name.", { text: value }), { fields: ["header"] });
    }
    const conditions = {
      ids: ids.length > 0 ? ids : undefined,
      headers: header ? { [header]: value } : undefined,
      reason: values.text("reason") || undefined,
      older_than: readAge(values, "older_than", t("Older than")),
      newer_than: readAge(values, "newer_than", t("Newer than")),
      state: values.text("state") || undefined,
      limit: values.read("limit", (text) => (text ? positiveNumber(text, t("At most")) : undefined)),
    };
    if (Object.values(conditions).some(Boolean)) return conditions;
    throw new Mistake(t("Give at least one condition, or choose all messages."), { fields: ["extent"] });
  }

  #conditions() {
    const isUndelivered = this.#holder.name === UNDELIVERED;
    /** @type {[string, string][]} */
    const reasons = isUndelivered ? [...UNDELIVERED_REASONS] : DEATHS.map((reason) => [reason, outcomeText(reason)]);
    /** @type {[string, string]} */
    const any = ["", t("Any")];
    const age = { placeholder: t("e.g. {example}", { example: "12h" }) };
    return fields(
      field(t("Message ids"), h("textarea", { name: "ids", rows: 2, spellcheck: "false" }), {
        help: t("One on each line."),
        isWide: true,
      }),
      field(t("Header"), input("header")),
      field(t("The header’s value"), input("header-value")),
      field(t("Older than"), input("older_than", age)),
      field(t("Newer than"), input("newer_than", age)),
      this.#holder.kind === "queue" && field(t("Why it failed"), choice([any, ...reasons], { name: "reason" })),
      this.#holder.kind === "queue" &&
        !isUndelivered &&
        field(t("State"), choice([any, ["ready", STATES.ready], ["waiting", STATES.waiting]], { name: "state" })),
      field(t("At most"), input("limit", { inputmode: "numeric", placeholder: t("No limit") })),
    );
  }

  view() {
    /** @type {[string, string][]} */
    const extents = [
      ["matching", t("Those that meet every condition below")],
      ["all", t("All messages")],
    ];
    if (this.#cursors.length > 0) extents.unshift(["ticked", t("The {count} chosen", { count: this.#cursors.length })]);
    const onchange = changing((event) => (this.#extent = valueOf(event)));
    return [
      field(t("Which messages"), choice(extents, { name: "extent", value: this.#extent, onchange })),
      this.#extent === "matching" && h("div.compact", null, this.#conditions()),
    ];
  }
}
