// Comparing a file of ids with a queue's ledger.

import { current } from "../app/address.js";
import { send } from "../app/api.js";
import { page } from "../app/live.js";
import { session } from "../app/session.js";
import { findHref, link, vhostField } from "../parts/links.js";
import { outcomeText } from "../parts/outcomes.js";
import { button, checkbox, field, fields, folded, input } from "../ui/controls.js";
import { csv } from "../ui/csv.js";
import { download, h } from "../ui/dom.js";
import { Form } from "../ui/form.js";
import { dateAndTime, number } from "../ui/format.js";
import { card, faint, heading, notice, padded, tiles } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { t } from "../ui/text.js";

/**
 * @typedef {Api.Difference | "done"} Kind
 * @typedef {Record<Kind, Api.ReconciledIds> & { notes: string[], file: string, vhost: string, queue: string, at: number, user?: string }} Result
 */

const MOST_ROWS = 50;
/** The most that the broker names of each kind, which is as many as a file may have. */
const MOST_IDS = 1_100_000;

/** It outlasts the page, so that Back from a message returns to it. @type {Result | undefined} */
let latest;
const ownResult = () => (latest?.user === session.user?.name ? latest : undefined);

/** @type {{ kind: Kind, label: string, note: string }[]} */
const DIFFERENCES = [
  { kind: "pending", label: t("Pending"), note: t("Still in the queue") },
  { kind: "dead", label: t("Dead"), note: t("Set aside, or left without an ack") },
  { kind: "missing", label: t("Missing"), note: t("Not in the ledger") },
  { kind: "unexpected", label: t("Unexpected"), note: t("Not in the file") },
];

/** @type {(typeof DIFFERENCES)[0]} */
const DONE = { kind: "done", label: t("Done"), note: t("Acked by a consumer") };

/** @param {Result} result @param {typeof DIFFERENCES} kinds @param {string} name */
function save(result, kinds, name) {
  const rows = kinds.flatMap(({ kind }) => result[kind].ids.map(({ id, line, outcome }) => [id, kind, outcome, line]));
  download(name, csv([["message_id", "state", "outcome", "line"], ...rows]));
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
  const { file, queue, at } = result;
  return [
    h(
      "div.heading",
      null,
      h("h2", null, t("{file} against {queue}, as of {time}", { file, queue, time: dateAndTime(at) })),
      button(t("Download every id"), () => save(result, [DONE, ...DIFFERENCES], "reconciliation.csv")),
    ),
    count
      ? notice(
          "warning",
          t(["{count} id differs.", "{count} ids differ."], { count }),
          " ",
          button(t("Download as CSV"), () => save(result, DIFFERENCES, "differences.csv")),
        )
      : notice("good", t("Every id in the file was acked, and nothing else arrived.")),
    tiles([DONE, ...DIFFERENCES].map(({ kind, label, note }) => ({ label, note, value: number(result[kind].count) }))),
    result.notes.length > 0 &&
      notice(
        "notice",
        result.notes.map((note) => h("p", null, note)),
      ),
    [...DIFFERENCES, DONE].map((difference) => idsView(result, difference)),
  ];
}

function formFields() {
  const help = t("Such as 2026-01-31 14:30, yesterday or 2h; in UTC. Arrivals outside the period are not unexpected.");
  return [
    fields(
      field(t("File of ids"), input("file", { type: "file", required: true }), {
        help: t("One id on each line, or CSV. Up to 48 MiB."),
      }),
      field(t("Queue"), input("queue", { required: true, value: current().query.queue ?? ownResult()?.queue }), {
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
  const form = new Form(async (values) => {
    const [vhost, since, until, column] = [
      values.exact("vhost"),
      ...["since", "until", "column"].map((name) => values.text(name)),
    ];
    const query = { since, until, column, "no-header": values.has("no-header"), limit: MOST_IDS };
    latest = undefined;
    const [file, queue] = [await values.file("file"), values.text("queue")];
    /** @type {Api.Reconciliation} */
    const answer = await send("POST", ["queues", vhost, queue, "reconcile"], { query, body: file, nature: "slow" });
    const done = { count: answer.done, ids: answer.done_ids };
    latest = { ...answer, done, file: file.name, vhost, queue, at: Date.now(), user: session.user?.name };
  });
  return page({
    title: t("Reconcile"),
    isStill: true,
    load: async () => {},
    view: () => [
      heading(t("Reconcile"), { below: t("Was everything that the producer sent also processed?") }),
      h("div.card", null, padded(form.view(formFields(), { action: t("Reconcile") }))),
      latest && ownResult() && resultView(latest),
    ],
  });
}
