// The list of exchanges.

import { page } from "../../app/live.js";
import { scoped } from "../../app/session.js";
import { declareLink, exchangeLink, namedKey, vhostColumn } from "../../parts/links.js";
import { badges } from "../../parts/settings.js";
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
  { title: t("Features"), cell: badges },
  { title: t("Policy"), field: "policy", cell: (row) => row.policy },
  counts(t("Waiting"), "messages_delayed", { isOptional: true }),
  counts(t("Unroutable"), "unroutable.count"),
  rates(t("In"), "publish_in"),
  rates(t("Out"), "publish_out"),
];

export function exchangesPage() {
  const empty = emptyState(t("No exchanges"), t("You have no virtual host yet. An administrator can grant you one."));
  return page({
    title: t("Exchanges"),
    load: () => loadList(scoped("exchanges")),
    view: (exchanges) => [
      heading(t("Exchanges"), {
        actions: declareLink("exchanges"),
      }),
      list(exchanges, columns(), { key: namedKey, empty }),
    ],
  });
}
