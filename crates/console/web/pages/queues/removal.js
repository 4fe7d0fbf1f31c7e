// Purging and deleting a queue. Each asks first, and removes no more messages than the question has counted.

import { go, href } from "../../app/address.js";
import { get, read, remove } from "../../app/api.js";
import { has } from "../../app/session.js";
import { delaysAtRisk } from "../../parts/losses.js";
import { messageLimit } from "../../parts/message-limit.js";
import { dependentsWarning } from "../../parts/targets.js";
import { prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { notice } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/** @param {Api.Named} queue */
export function askToPurge({ vhost, name }) {
  return prepareDialog(async (refusal) => {
    /** @type {Api.Queue} */
    const { messages, messages_unacknowledged: held } = await get(["queues", vhost, name]);
    const count = messages - held;
    const limit = messageLimit(count, refusal);
    return {
      title: t(["Purge {count} message from {name}?", "Purge {count} messages from {name}?"], { count, name }),
      vhost,
      action: t("Purge"),
      isDangerous: true,
      body: () => [
        h("p", null, t("They leave {name} for good, and are not dead-lettered.", { name })),
        held > 0 &&
          h("p", null, t(["{count} unacked message stays.", "{count} unacked messages stay."], { count: held })),
        limit.view,
      ],
      async submit(values) {
        await remove(["queues", vhost, name, "contents"], { query: limit.query(values) });
        return t("“{name}” is purged.", { name });
      },
    };
  });
}

/** Only administrators may list webhooks. @param {Api.Named} queue */
async function webhookWarnings({ vhost, name }) {
  /** @type {Api.Webhook[]} */
  const webhooks = has("administrator")
    ? await get(["parameters", "webhook", vhost], { columns: "name,value.queue" })
    : [];
  return webhooks
    .filter(({ value }) => value.queue === name)
    .map(({ name }) =>
      notice(
        "warning",
        t("The webhook {name} posts its messages. It stays, and waits for a new queue of this name.", { name }),
      ),
    );
}

/** @param {Api.Named} queue */
export function askToDelete({ vhost, name }) {
  const route = ["queues", vhost, name];
  return prepareDialog(async (refusal) => {
    /** @type {Api.Binding[]} */
    const bindings = await get([...route, "bindings"], { columns: "source" });
    /** @type {Api.Exchange[]} */
    const exchanges = await get(["exchanges", vhost], { columns: "name,messages_delayed" });
    const sources = new Set(bindings.map(({ source }) => source));
    const delays = delaysAtRisk(exchanges.filter(({ name }) => sources.has(name)));
    const dependents = await dependentsWarning(vhost, { kind: "queue", name });
    const webhooks = await webhookWarnings({ vhost, name });
    const { value, unchanged } = await read(route);
    const { messages: count, consumers } = /** @type {Api.Queue} */ (value);
    const limit = messageLimit(count, refusal);
    return {
      title: t(["Delete {name} and its {count} message?", "Delete {name} and its {count} messages?"], { count, name }),
      vhost,
      action: t("Delete"),
      isDangerous: true,
      body: () => [
        h("p", null, t("Its bindings go too. This cannot be undone.")),
        dependents,
        webhooks,
        delays,
        consumers > 0 &&
          h("p", null, t(["{count} consumer is cancelled.", "{count} consumers are cancelled."], { count: consumers })),
        limit.view,
      ],
      async submit(values) {
        await remove(route, { query: limit.query(values), headers: unchanged });
        go(href(["queues"]));
        return t("“{name}” is deleted.", { name });
      },
    };
  });
}
