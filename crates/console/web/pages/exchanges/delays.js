// The messages that wait in a delayed exchange, and cancelling or repairing them.

import { get, remove } from "../../app/api.js";
import { refresh } from "../../app/live.js";
import { messageLimit } from "../../parts/message-limit.js";
import { MessageTable, peekedColumns } from "../../parts/messages.js";
import { peek, peekPager } from "../../parts/peek.js";
import { askToRepair } from "../../parts/repairs/ask.js";
import { mayRepair } from "../../parts/repairs/holder.js";
import { Selection } from "../../parts/repairs/selection.js";
import { button } from "../../ui/controls.js";
import { prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { card, emptyState } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/** @import { Tab } from "../../parts/tabbed.js" */

/** @param {Api.Named} exchange */
function askToCancelAll({ vhost, name }) {
  return prepareDialog(async (refusal) => {
    /** @type {Api.Exchange} */
    const { messages_delayed: count = 0 } = await get(["exchanges", vhost, name]);
    const limit = messageLimit(count, refusal);
    return {
      title: t(["Remove {count} delayed message?", "Remove {count} delayed messages?"], { count }),
      vhost,
      action: t("Remove for good"),
      isDangerous: true,
      body: () => [h("p", null, t("They will never reach a queue. This cannot be undone.")), limit.view],
      async submit(values) {
        const { cancelled } = await remove(["exchanges", vhost, name, "messages"], { query: limit.query(values) });
        return t(["Removed {count} message.", "Removed {count} messages."], { count: cancelled });
      },
    };
  });
}

/** @param {Api.Named} exchange @returns {Tab<Api.Exchange>} */
export function delaysTab({ vhost, name }) {
  const holder = /** @type {const} */ ({ kind: "exchange", vhost, name });
  /** @type {MessageTable<Api.Message>} */
  const messages = new MessageTable();
  const selection = new Selection(holder);
  const cancel = (/** @type {Api.Message} */ { cursor }) =>
    button(t("Remove"), () => askToRepair("delete", holder, { cursors: [cursor] }, () => selection.forget(cursor)));
  return {
    isStill: true,
    async load({ messages_delayed: count = 0 }) {
      const page = await peek(["exchanges", vhost, name]);
      const mayCancel = mayRepair("delete", holder);
      const content = () => [
        selection.bars(page.messages, count > 0),
        messages.view(page.messages, {
          vhost,
          key: (row) => row.cursor,
          whole: page.whole,
          before: [selection.column(page.messages)],
          columns: peekedColumns(vhost, page.messages),
          after: [mayCancel && { title: t("Actions"), look: "control", cell: cancel }],
          empty: emptyState(t("No messages here"), t("A message waits here for the time in its header x-delay.")),
        }),
        peekPager(page),
      ];
      const actions = [
        button(t("Refresh"), refresh),
        mayCancel && count > 0 && button(t("Remove all"), () => askToCancelAll(holder), { class: "danger" }),
      ];
      return () => card(t("Delayed messages"), content(), actions);
    },
  };
}
