// Purging and deleting a queue. Each asks first, with the count of that moment.

import { go, href } from "../../app/address.js";
import { get, remove } from "../../app/api.js";
import { delaysAtRisk } from "../../parts/losses.js";
import { prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { t } from "../../ui/text.js";

/** @param {Api.Named} queue */
export function askToPurge({ vhost, name }) {
  return prepareDialog(async () => {
    /** @type {Api.Queue} */
    const { messages, messages_unacknowledged: held } = await get(["queues", vhost, name]);
    return {
      title: t(["Purge {count} message from {name}?", "Purge {count} messages from {name}?"], {
        count: messages - held,
        name,
      }),
      vhost,
      action: t("Purge"),
      isDangerous: true,
      body: () => [
        h(
          "p",
          null,
          t("They are removed for good, along with any that arrive before you confirm. They are not dead-lettered."),
        ),
        held > 0 &&
          h("p", null, t(["{count} unacked message stays.", "{count} unacked messages stay."], { count: held })),
      ],
      async submit() {
        await remove(["queues", vhost, name, "contents"]);
        return t("“{name}” is purged.", { name });
      },
    };
  });
}

/** @param {Api.Named} queue */
export function askToDelete({ vhost, name }) {
  return prepareDialog(async () => {
    /** @type {Api.Queue} */
    const { messages: count, consumers } = await get(["queues", vhost, name]);
    /** @type {Api.Binding[]} */
    const bindings = await get(["queues", vhost, name, "bindings"], { columns: "source" });
    /** @type {Api.Exchange[]} */
    const exchanges = await get(["exchanges", vhost], { columns: "name,messages_delayed" });
    const sources = new Set(bindings.map(({ source }) => source));
    const delays = delaysAtRisk(exchanges.filter(({ name }) => sources.has(name)));
    return {
      title: t(["Delete {name} and its {count} message?", "Delete {name} and its {count} messages?"], { count, name }),
      vhost,
      action: t("Delete"),
      isDangerous: true,
      body: () => [
        h("p", null, t("Its bindings go too. This cannot be undone.")),
        delays,
        consumers > 0 &&
          h("p", null, t(["{count} consumer is cancelled.", "{count} consumers are cancelled."], { count: consumers })),
      ],
      async submit() {
        // Whoever agreed to lose nothing must lose nothing.
        await remove(["queues", vhost, name], { "if-empty": count === 0 });
        go(href(["queues"]));
        return t("“{name}” is deleted.", { name });
      },
    };
  });
}
