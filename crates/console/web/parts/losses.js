// Messages that an action may cost, although they are not in the object that it names.

import { get } from "../app/api.js";
import { notice } from "../ui/layout.js";
import { t } from "../ui/text.js";

/** A delayed message is routed when it is due, by the bindings of that moment. @param {Api.Exchange[]} sources That lose a binding. */
export function delaysAtRisk(sources) {
  const count = sources.reduce((sum, { messages_delayed = 0 }) => sum + messages_delayed, 0);
  return (
    count > 0 &&
    notice(
      "warning",
      t(
        [
          "{count} delayed message may lose its route, and reach no queue.",
          "Up to {count} delayed messages may lose their route, and reach no queue.",
        ],
        { count },
      ),
    )
  );
}

/** The messages that go with these connections, and a warning of that. @param {{ name: string }[]} connections */
export async function exclusiveLosses(connections) {
  /** @type {{ messages: number, owner_pid_details?: { name: string } }[]} */
  const queues = await get(["queues"], { columns: "messages,owner_pid_details.name" });
  const names = new Set(connections.map(({ name }) => name));
  const owned = queues.filter(({ owner_pid_details: owner }) => owner && names.has(owner.name));
  const count = owned.reduce((sum, { messages }) => sum + messages, 0);
  const text = t(
    [
      "Its exclusive queues are deleted, with {count} message.",
      "Its exclusive queues are deleted, with {count} messages.",
    ],
    { count },
  );
  return { count, warning: owned.length > 0 && notice("warning", text) };
}
