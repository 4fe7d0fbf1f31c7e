// The list of exchanges.

import { href } from "../../app/address.js";
import { page } from "../../app/live.js";
import { scope, scoped } from "../../app/session.js";
import { exchangeLink, namedKey, vhostColumn } from "../../parts/links.js";
import { badges } from "../../parts/settings.js";
import { addLink } from "../../ui/controls.js";
import { emptyState, heading } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { counts, rates } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/** @import { Column } from "../../ui/table.js" */

/** @returns {(Column<Api.Exchange> | false)[]} */
const columns = () => [
  { title: t("Name"), field: "name", look: "name", cell: (row) => exchangeLink(row.vhost, row.name) },
  vhostColumn(),
  { title: t("Type"), field: "type", cell: (row) => row.type },
  { title: t("Features"), isMinor: true, cell: badges },
  { title: t("Policy"), field: "policy", isMinor: true, cell: (row) => row.policy },
  counts(t("Waiting"), "messages_delayed", { isMinor: true, isOptional: true }),
  counts(t("Unroutable"), "unroutable.count", { isMinor: true }),
  rates(t("In"), "publish_in", { isMinor: false }),
  rates(t("Out"), "publish_out"),
];

export function exchangesPage() {
  const empty = emptyState(t("No exchanges"), t("You have no virtual host yet. An administrator can grant you one."));
  return page({
    title: t("Exchanges"),
    load: () => loadList(scoped("exchanges")),
    view: (exchanges) => [
      heading(t("Exchanges"), {
        actions: addLink(t("Add an exchange"), href(["new", "exchanges"], { vhost: scope() })),
      }),
      list(exchanges, columns(), { key: namedKey, empty }),
    ],
  });
}
