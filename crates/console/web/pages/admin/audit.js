// The audit trail: searching it, reading an entry, and exporting it. It refreshes only on request.

import { current, go, hrefWith } from "../../app/address.js";
import { fetchFile, get, Refusal } from "../../app/api.js";
import { page, refresh } from "../../app/live.js";
import { scope } from "../../app/session.js";
import { button, field, fields, folded, input } from "../../ui/controls.js";
import { download, h } from "../../ui/dom.js";
import { Form, Values } from "../../ui/form.js";
import { bytes } from "../../ui/format.js";
import { emptyState, heading, notice, padded } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { toast } from "../../ui/toast.js";
import { EntryTable } from "./audit-entries.js";
import { ACTIONS } from "./audit-terms.js";

const PAGE_SIZE = 50;

/** By the API's parameter: the label, and an example. @type {Record<string, [string, string?]>} */
const FILTERS = {
  user: [t("User")],
  action: [t("Action"), "deleted"],
  name: [t("Name contains")],
  vhost: [t("Virtual host")],
  address: [t("IP address")],
  since: [t("Since (UTC)"), "2h"],
  until: [t("Until (UTC)"), "30m"],
};

/** @param {(name: string) => string | undefined} valueOf */
const filtersFrom = (valueOf) => Object.fromEntries(Object.keys(FILTERS).map((name) => [name, valueOf(name)]));
const filtersInForce = () => filtersFrom((name) => (name === "vhost" ? scope() : current().query[name]));

/** Exports what the form says, and has the list agree. @param {"jsonl" | "csv"} format */
function exportAs(format) {
  const form = /** @type {HTMLFormElement} */ (document.querySelector(".filters form"));
  const [values, inForce] = [new Values(form), filtersInForce()];
  const filters = filtersFrom((name) => values.text(name));
  if (Object.keys(FILTERS).some((name) => filters[name] !== (inForce[name] ?? ""))) form.requestSubmit();
  return fetchFile("GET", ["audit", "export"], { query: { ...filters, format } }).then(
    (content) => download(`audit.${format}`, content),
    (error) => toast(error.message, "critical"),
  );
}

/** @param {Api.AuditPage["trail"]} trail */
function gaps({ enabled, dropped: count, max_bytes }) {
  return [
    !enabled && notice("warning", t("The audit trail is switched off in the configuration. Nothing new is recorded.")),
    count > 0 &&
      notice(
        "warning",
        t(
          [
            "The trail has reached its size of {size}. {count} entry was dropped early since the broker started.",
            "The trail has reached its size of {size}. {count} entries were dropped early since the broker started.",
          ],
          { count, size: bytes(max_bytes) },
        ),
      ),
  ];
}

/** @param {string | null} next */
function pager(next) {
  const { after } = current().query;
  const step = (/** @type {string} */ label, /** @type {string | null} */ cursor) =>
    h("a.button", { key: label, href: hrefWith({ after: cursor }) }, label);
  return (after || next) && h("div.pager", null, after && step(t("Latest"), null), next && step(t("Older"), next));
}

/** A filter in the address may be mistyped, and its form must stay. @returns {Promise<Api.AuditPage | Refusal>} */
function search() {
  return get(["audit"], { ...filtersInForce(), after: current().query.after, limit: PAGE_SIZE }).catch((error) => {
    if (error instanceof Refusal && error.status === 400) return error;
    throw error;
  });
}

export function auditPage() {
  const entries = new EntryTable();
  const form = new Form(async (values) => {
    const filters = filtersFrom((name) => values.text(name));
    // So that a refusal is shown beside its field.
    await get(["audit"], { ...filters, limit: 1 });
    const address = hrefWith({ ...filters, after: null });
    await (address === location.hash ? refresh() : go(address));
  });
  const filterFields = () =>
    fields(
      Object.entries(FILTERS).map(([name, [label, example]]) =>
        field(
          label,
          input(name, {
            list: name === "action" && "actions",
            value: filtersInForce()[name],
            placeholder: example && t("e.g. {example}", { example }),
          }),
        ),
      ),
      h(
        "datalist",
        { id: "actions" },
        ACTIONS.map((value) => h("option", { key: value, value })),
      ),
    );
  // On a phone the form would fill the screen.
  const isOpen = matchMedia("(width >= 760px)").matches || Object.values(filtersInForce()).some(Boolean);
  /** @param {Api.AuditPage} found */
  const results = ({ entries: rows, next }) => {
    const empty = next
      ? emptyState(t("No match so far"), t("Older entries have not been searched yet."))
      : emptyState(t("No entry matches"), t("Change the filter, or clear it."));
    return h("div.card", { key: "entries" }, entries.view(rows, empty), pager(next));
  };
  return page({
    title: t("Audit"),
    isStill: true,
    load: search,
    view: (found) => [
      heading(t("Audit"), {
        below:
          !(found instanceof Refusal) &&
          t("Who did what. Entries are kept for {count} days.", { count: found.trail.retention_days }),
        actions: [
          button(t("Refresh"), refresh),
          button(t("Export as JSON Lines"), () => exportAs("jsonl")),
          button(t("Export as CSV"), () => exportAs("csv")),
        ],
      }),
      found instanceof Refusal ? notice("critical", found.message) : gaps(found.trail),
      h(
        "div.card.filters",
        null,
        padded(folded(t("Filters"), form.view(filterFields(), { action: t("Filter") }), isOpen)),
      ),
      !(found instanceof Refusal) && results(found),
    ],
  });
}
