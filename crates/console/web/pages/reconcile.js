// Comparing a file of ids with a queue's ledger.

import { current } from "../app/address.js";
import { send } from "../app/api.js";
import { page } from "../app/live.js";
import { findHref, link, vhostField } from "../parts/links.js";
import { outcomeText } from "../parts/outcomes.js";
import { button, checkbox, field, fields, folded, input } from "../ui/controls.js";
import { csv } from "../ui/csv.js";
import { download, h } from "../ui/dom.js";
import { Form } from "../ui/form.js";
import { number } from "../ui/format.js";
import { card, faint, heading, notice, padded, tiles } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { t } from "../ui/text.js";

/** @typedef {Api.Reconciliation & { vhost: string }} Result */

const MOST_ROWS = 50;

/** @type {{ kind: Api.Difference, label: string, note: string }[]} */
const DIFFERENCES = [
  { kind: "pending", label: t("Pending"), note: t("Still in the queue") },
  { kind: "dead", label: t("Dead"), note: t("Set aside, or left without an ack") },
  { kind: "missing", label: t("Missing"), note: t("Not in the ledger") },
  { kind: "unexpected", label: t("Unexpected"), note: t("Not in the file") },
];

/** @param {Result} result */
function save(result) {
  const rows = DIFFERENCES.flatMap(({ kind }) =>
    result[kind].ids.map(({ id, line, outcome }) => [id, kind, outcome, line]),
  );
  download("differences.csv", csv([["message_id", "state", "outcome", "line"], ...rows]));
}

/** @param {Result} result @param {(typeof DIFFERENCES)[0]} difference */
function idsView(result, { kind, label }) {
  const { count, ids } = result[kind];
  const content = table(
    [
      { title: t("Message id"), look: "name", cell: ({ id }) => link(findHref(result.vhost, id), id) },
      kind === "dead" && { title: t("Why"), cell: ({ outcome }) => outcomeText(outcome ?? "") },
      kind !== "unexpected" && { title: t("Line of the file"), look: "number", cell: ({ line }) => line },
    ],
    ids.slice(0, MOST_ROWS),
    { key: ({ id }) => id },
  );
  const shown = { count: MOST_ROWS, total: count, saved: ids.length };
  return (
    count > 0 &&
    card(label, content, count > MOST_ROWS && faint(t("The first {count} of {total}; the download has {saved}", shown)))
  );
}

/** @param {Result} result */
function resultView(result) {
  const count = DIFFERENCES.reduce((sum, { kind }) => sum + result[kind].count, 0);
  return [
    count
      ? notice(
          "warning",
          t(["{count} id differs.", "{count} ids differ."], { count }),
          " ",
          button(t("Download as CSV"), () => save(result)),
        )
      : notice("good", t("Every id in the file was acked, and nothing else arrived.")),
    tiles([
      { label: t("Done"), value: number(result.done), note: t("Acked by a consumer") },
      ...DIFFERENCES.map(({ kind, label, note }) => ({ label, note, value: number(result[kind].count) })),
    ]),
    result.notes.length > 0 &&
      notice(
        "notice",
        result.notes.map((note) => h("p", null, note)),
      ),
    DIFFERENCES.map((difference) => idsView(result, difference)),
  ];
}

function formFields() {
  const help = t("Such as 2026-01-31 14:30, yesterday or 2h; in UTC. Arrivals outside the period are not unexpected.");
  return [
    fields(
      field(t("File of ids"), input("file", { type: "file", required: true }), {
        help: t("One id on each line, or CSV. Up to 48 MiB."),
      }),
      field(t("Queue"), input("queue", { required: true, value: current().query.queue }), {
        help: t("It must keep a ledger."),
      }),
      vhostField(),
    ),
    folded(t("Period and column"), [
      fields(
        field(t("Since"), input("since"), { help, term: "since" }),
        field(t("Until"), input("until"), { term: "until" }),
        field(t("Column"), input("column"), {
          term: "column",
          help: t("By name or by number, if several could hold the ids."),
        }),
      ),
      checkbox(`${t("The first line is an id, not a header")} (no-header)`, { name: "no-header" }),
    ]),
  ];
}

export function reconcilePage() {
  /** @type {Result | undefined} */
  let result;
  const form = new Form(async (values) => {
    const [vhost, since, until, column] = [
      values.exact("vhost"),
      ...["since", "until", "column"].map((name) => values.text(name)),
    ];
    const query = { since, until, column, "no-header": values.has("no-header") };
    result = undefined;
    result = {
      ...(await send("POST", ["queues", vhost, values.text("queue"), "reconcile"], {
        query,
        body: values.file("file"),
      })),
      vhost,
    };
  });
  return page({
    title: t("Reconcile"),
    isStill: true,
    load: async () => {},
    view: () => [
      heading(t("Reconcile"), { below: t("Was everything that the producer sent also processed?") }),
      h("div.card", null, padded(form.view(formFields(), { action: t("Reconcile") }))),
      result && resultView(result),
    ],
  });
}
