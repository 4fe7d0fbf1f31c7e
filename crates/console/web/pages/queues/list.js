// The list of queues.

import { href } from "../../app/address.js";
import { page } from "../../app/live.js";
import { scope, scoped } from "../../app/session.js";
import { namedKey, queueLink, vhostColumn } from "../../parts/links.js";
import { badges } from "../../parts/settings.js";
import { addLink } from "../../ui/controls.js";
import { bytes, duration, number } from "../../ui/format.js";
import { emptyState, faint, heading, status } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { counts, rates } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/** @import { Column } from "../../ui/table.js" */

/** @param {Api.Queue} queue */
function consumers({ consumers, messages_ready }) {
  return consumers ? number(consumers) : messages_ready ? status("warning", "0") : faint("0");
}

/** @returns {(Column<Api.Queue> | false)[]} */
const columns = () => [
  { title: t("Name"), field: "name", look: "name", cell: (row) => queueLink(row.vhost, row.name) },
  vhostColumn(),
  { title: t("Type"), field: "type", isMinor: true, isOptional: true, cell: (row) => row.type },
  { title: t("Features"), isMinor: true, cell: badges },
  { title: t("Policy"), field: "policy", isMinor: true, isOptional: true, cell: (row) => row.policy },
  counts(t("Consumers"), "consumers", { cell: consumers }),
  counts(t("Ready"), "messages_ready"),
  counts(t("Unacked"), "messages_unacknowledged", { isMinor: true }),
  counts(t("Waiting"), "messages_waiting", { isMinor: true }),
  counts(t("Total"), "messages", { isMinor: true, isOptional: true }),
  counts(t("Size"), "message_bytes", { isMinor: true, isOptional: true }, bytes),
  counts(t("Oldest"), "oldest_ready_age_ms", { isMinor: true }, (ms) => (ms ? duration(ms) : "–")),
  rates(t("Published"), "publish"),
  rates(t("Delivered"), "deliver_get", { isOptional: true }),
  rates(t("Acked"), "ack"),
];

export function queuesPage() {
  return page({
    title: t("Queues"),
    load: () => loadList(scoped("queues")),
    view: (queues) => [
      heading(t("Queues"), { actions: addLink(t("Add a queue"), href(["new", "queues"], { vhost: scope() })) }),
      list(queues, columns(), {
        key: namedKey,
        empty: emptyState(t("No queues yet"), t("Clients declare them as they start, or you can add one.")),
      }),
    ],
  });
}
