// A table of the audit trail's entries, each of which opens to show the values before and after.

import { changing } from "../../app/screen.js";
import { h } from "../../ui/dom.js";
import { dateAndTime, number, utcDateAndTime } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { code, facts, faint } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t } from "../../ui/text.js";
import { detailPair, labelOf, valueText } from "./audit-terms.js";

/** @param {Api.AuditEntry} entry */
function valuesView({ before, after }) {
  const names = [...new Set([before, after].flatMap((values) => Object.keys(values ?? {})))];
  const text = (/** @type {Api.Table | null} */ values, /** @type {string} */ name) =>
    values && Object.hasOwn(values, name) ? valueText(values[name]) : "–";
  const change = (/** @type {string} */ name) => {
    const [old, now] = [text(before, name), text(after, name)];
    if (name === "changed") return now;
    if (!before || !after || old === now) return before ? old : now;
    return [h("del.faint", null, old), " → ", h("strong", null, now)];
  };
  const title = before && after ? t("Before and after") : before ? t("Before") : t("After");
  return (
    names.length > 0 &&
    h("div", null, h("p.subhead", null, title), facts(names.map((name) => [labelOf(name), change(name)])))
  );
}

/** @param {Api.AuditEntry} entry */
function detailView(entry) {
  const { id, time, address, forwarded_for, details } = entry;
  const about = facts([
    [t("Entry"), id],
    ["UTC", time],
    [t("Your local time"), dateAndTime(time)],
    [t("Address"), address],
    [t("Client, as a proxy names it"), forwarded_for],
    ...Object.entries(details).map(detailPair),
  ]);
  return h("div.message", null, h("div", null, h("p.subhead", null, t("Details")), about), valuesView(entry));
}

export class EntryTable {
  /** @type {Set<string>} */
  #open = new Set();

  /** @param {Api.AuditEntry[]} entries @param {import("../../ui/dom.js").Child} empty */
  view(entries, empty) {
    const opener = (/** @type {Api.AuditEntry} */ { id, action }) => {
      const onclick = changing(() => this.#open.delete(id) || this.#open.add(id));
      const props = { type: "button", "aria-expanded": this.#open.has(id), onclick };
      return h("button.opener", props, icon("next"), code(action));
    };
    return table(
      [
        { title: t("Action"), look: "name", cell: opener },
        { title: t("Name"), look: "name", cell: (row) => row.name || undefined },
        { title: t("Virtual host"), cell: (row) => row.vhost },
        { title: t("Messages"), look: "number", cell: (row) => row.messages != null && number(row.messages) },
        { title: t("User"), cell: (row) => row.user },
        { title: t("From"), cell: ({ via, address }) => [address?.replace(/:\d+$/, " "), faint(via)] },
        {
          title: t("Time (UTC)"),
          look: "number",
          cell: ({ time }) => h("time", { datetime: time }, utcDateAndTime(time)),
        },
      ],
      entries,
      { key: ({ id }) => id, empty, detail: (row) => this.#open.has(row.id) && detailView(row) },
    );
  }
}
