// The repairs that run, and the latest that have ended.

import { get, remove } from "../app/api.js";
import { page } from "../app/live.js";
import { has, scoped, session } from "../app/session.js";
import { placeLink, vhostColumn } from "../parts/links.js";
import {
  affected,
  detailsView,
  progressView,
  shortfallSentence,
  stopSentence,
  summary,
  VERBS,
} from "../parts/repairs/outcome.js";
import { plannedCounts } from "../parts/repairs/watch.js";
import { liveStatus } from "../parts/state.js";
import { button } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { relative } from "../ui/format.js";
import { emptyState, faint, heading, status } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { t } from "../ui/text.js";

/** @param {Api.Repair} repair */
function askToStop({ id, vhost, action, name }) {
  openDialog({
    title: t("Stop this repair?"),
    vhost,
    action: t("Stop"),
    body: () => [
      h("p", null, `${VERBS[action]}: ${name}`),
      h("p", null, t("What it has done stays done. The rest of the messages stay where they are.")),
    ],
    submit: () => remove(["repairs", vhost, id]),
  });
}

/** @param {Api.Repair} repair */
function targetView({ vhost, to }) {
  if (!to) return undefined;
  /** @type {Api.Place} */
  const place = to.queue == null ? { kind: "exchange", name: to.exchange ?? "" } : { kind: "queue", name: to.queue };
  return [placeLink(to.vhost ?? vhost, place), to.vhost && faint(` · ${to.vhost}`)];
}

/** @param {Api.Repair} repair */
function stateView(repair) {
  if (!repair.ended_at) return [liveStatus("notice", t("Running")), progressView(repair)];
  if (repair.stopped) return [status("warning", t("Stopped")), h("p.help", null, stopSentence(repair.stopped))];
  const planned = plannedCounts.get(repair.id) ?? 0;
  const isShort = affected(repair) < planned;
  if (isShort || repair.skipped > 0 || repair.not_found.length > 0) {
    return [status("warning", t("Finished in part")), isShort && h("p.help", null, shortfallSentence(planned))];
  }
  return status(repair.duplicates > 0 ? "warning" : "good", t("Finished"));
}

/** @param {Api.Repair} repair */
const mayStop = ({ ended_at, user }) => !ended_at && (has("administrator") || user === session.user?.name);

/** @param {Api.Repair[]} repairs @returns {(import("../ui/table.js").Column<Api.Repair> | false)[]} */
const columns = (repairs) => [
  { title: t("From"), look: "name", cell: (row) => placeLink(row.vhost, row) },
  vhostColumn(),
  { title: t("Action"), cell: (row) => VERBS[row.action] },
  { title: t("To"), cell: targetView },
  { title: t("State"), cell: stateView },
  {
    title: t("Outcome"),
    cell: (row) => [
      h("p", null, summary(row.action, { ...row, stopped: null })),
      detailsView({ ...row, duplicates: 0, by_queue: row.to?.queue == null ? row.by_queue : {} }),
    ],
  },
  { title: t("User"), cell: (row) => row.user },
  { title: t("Began"), look: "number", cell: (row) => relative(row.began_at) },
  repairs.some(mayStop) && {
    title: t("Actions"),
    look: "control",
    cell: (row) => mayStop(row) && button(t("Stop"), () => askToStop(row)),
  },
];

export function repairsPage() {
  const empty = emptyState(t("None yet"), t("Move, copy, replay or delete messages under a queue’s Messages."));
  return page({
    title: t("Repairs"),
    /** @returns {Promise<Api.Repair[]>} */
    load: () => get(scoped("repairs")),
    view: (repairs) => [
      heading(t("Repairs"), {
        below: t("Those that run, and the last 100 that have ended. A restart or a change of leader empties the list."),
      }),
      h("div.card.repairs", null, table(columns(repairs), repairs, { key: ({ id }) => id, empty })),
    ],
  });
}
