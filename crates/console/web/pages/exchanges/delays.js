// The messages that wait in a delayed exchange, and cancelling them.

import { get, remove } from "../../app/api.js";
import { refresh } from "../../app/live.js";
import { may } from "../../app/permissions.js";
import { MessageTable, peekedColumns } from "../../parts/messages.js";
import { peek, peekPager } from "../../parts/peek.js";
import { button } from "../../ui/controls.js";
import { prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { card, emptyState } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/** @import { Tab } from "../../parts/tabbed.js" */

/** @param {string[]} route @param {string} [id] @param {Api.Message[]} [shown] */
function askToCancel(route, id, shown = []) {
  return prepareDialog(async () => ({
    title: id
      ? t("Remove every delayed message with the id {id}? This page has {count}.", {
          id,
          count: shown.filter(({ properties }) => properties.message_id === id).length,
        })
      : t(["Remove {count} delayed message?", "Remove {count} delayed messages?"], {
          count: (await get(route)).messages_delayed,
        }),
    vhost: route[1],
    action: t("Remove for good"),
    isDangerous: true,
    body: () => h("p", null, t("They will never reach a queue. This cannot be undone.")),
    async submit() {
      const { cancelled: count } = await remove([...route, "messages"], { id });
      return t(["Removed {count} message.", "Removed {count} messages."], { count });
    },
  }));
}

/** @returns {Tab<Api.Exchange>} */
export function delaysTab() {
  /** @type {MessageTable<Api.Message>} */
  const messages = new MessageTable();
  return {
    isStill: true,
    async load({ vhost, name }) {
      const route = ["exchanges", vhost, name];
      const page = await peek(route);
      const mayCancel = may("write", { vhost, name });
      const cancel = (/** @type {Api.Message} */ { properties: { message_id: id } }) =>
        id && button(t("Remove"), () => askToCancel(route, id, page.messages));
      const content = () =>
        messages.view(page.messages, {
          vhost,
          key: (row) => row.cursor,
          whole: page.whole,
          columns: peekedColumns(vhost, page.messages),
          after: [mayCancel && { title: t("Actions"), look: "control", cell: cancel }],
          empty: emptyState(t("No messages here"), t("A message waits here for the time in its header x-delay.")),
        });
      const actions = [
        button(t("Refresh"), refresh),
        mayCancel && page.messages.length > 0 && button(t("Remove all"), () => askToCancel(route), { class: "danger" }),
      ];
      return () => card(t("Delayed messages"), [content(), peekPager(page)], actions);
    },
  };
}
