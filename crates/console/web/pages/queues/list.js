// The list of queues.

import { page } from "../../app/live.js";
import { scoped } from "../../app/session.js";
import { declareLink, namedKey, queueLink, vhostColumn } from "../../parts/links.js";
import { badges } from "../../parts/settings.js";
import { bytes, duration, number } from "../../ui/format.js";
import { emptyState, faint, heading, status } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { counts, rates } from "../../ui/table.js";
import { t } from "../../ui/text.js";
import { pausedMark } from "./control.js";

/** @import { Column } from "../../ui/table.js" */

/** @param {Api.Queue} queue */
function consumers({ consumers, messages_ready, stream }) {
  return consumers ? number(consumers) : messages_ready && !stream ? status("warning", "0") : faint("0");
}

/** @returns {(Column<Api.Queue> | false)[]} */
const columns = () => [
  {
    title: t("Name"),
    field: "name",
    look: "name",
    cell: (row) => [queueLink(row.vhost, row.name), row.paused && [" ", pausedMark(row)]],
  },
  vhostColumn(),
  { title: t("Type"), field: "type", isOptional: true, cell: (row) => row.type },
  { title: t("Features"), cell: badges },
  { title: t("Policy"), field: "policy", isOptional: true, cell: (row) => row.policy },
  counts(t("Consumers"), "consumers", { cell: consumers }),
  counts(t("Ready"), "messages_ready"),
  counts(t("Unacked"), "messages_unacknowledged"),
  counts(t("Waiting"), "messages_waiting"),
  counts(t("Total"), "messages", { isOptional: true }),
  counts(t("Size"), "message_bytes", { isOptional: true }, bytes),
  counts(t("Oldest"), "oldest_ready_age_ms", {}, (ms) => (ms ? duration(ms) : "–")),
  rates(t("Published"), "publish"),
  rates(t("Delivered"), "deliver_get", { isOptional: true }),
  rates(t("Acked"), "ack"),
];

export function queuesPage() {
  return page({
    title: t("Queues"),
    load: () => loadList(scoped("queues")),
    view: (queues) => [
      heading(t("Queues"), { actions: declareLink("queues") }),
      list(queues, columns(), {
        key: namedKey,
        empty: emptyState(t("No queues yet"), t("Clients declare them as they start, or you can add one.")),
      }),
    ],
  });
}
