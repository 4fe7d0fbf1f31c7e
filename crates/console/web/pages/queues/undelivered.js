// The messages that a virtual host could not deliver. Their queue has no settings, bindings or publishers.

import { get } from "../../app/api.js";
import { page } from "../../app/live.js";
import { trail } from "../../parts/links.js";
import { MessageTable } from "../../parts/messages.js";
import { peek } from "../../parts/peek.js";
import { Selection } from "../../parts/repairs/selection.js";
import { UNDELIVERED } from "../../parts/undelivered.js";
import { button } from "../../ui/controls.js";
import { heading } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { messagesCard } from "./messages.js";
import { askToPurge } from "./removal.js";

/** @param {string} vhost */
export function undeliveredPage(vhost) {
  const [title, route] = [t("Undelivered messages"), ["queues", vhost, UNDELIVERED]];
  /** @type {MessageTable<Api.Message>} */
  const messages = new MessageTable();
  const selection = new Selection({ kind: "queue", vhost, name: UNDELIVERED });
  return page({
    title,
    isStill: true,
    async load() {
      /** @type {Api.Queue} */
      const queue = await get(route);
      const peeked = await peek(route, "ready");
      return { queue, peeked };
    },
    view: ({ queue, peeked }) => [
      heading(title, {
        above: trail("", t("Overview"), vhost),
        below: t("These had no other place. They are kept for a limited time: fix the cause, then replay them."),
        actions: queue.messages_ready > 0 && button(t("Purge"), () => askToPurge(queue), { class: "danger" }),
      }),
      messagesCard({
        queue,
        peeked,
        selection,
        messages,
        lead: t(["{count} message in {name}", "{count} messages in {name}"], {
          count: queue.messages_ready,
          name: UNDELIVERED,
        }),
        whenEmpty: t("A persistent message comes here if it has nowhere else to go."),
      }),
    ],
  });
}
