// Sending dead letters back, and undelivered messages on: count first, ask, then move no more than were counted.

import { post, send } from "../app/api.js";
import { defaultExchange, may } from "../app/permissions.js";
import { explain } from "../app/reasons.js";
import { prepareDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { notice } from "../ui/layout.js";
import { t } from "../ui/text.js";
import { deathOf } from "./outcomes.js";
import { UNDELIVERED } from "./undelivered.js";

/** @param {Api.Message} message @param {string} vhost */
export function isReplayable(message, vhost) {
  const hasOrigin = Boolean(message.undelivered ?? deathOf(message));
  return message.state === "ready" && hasOrigin && may("write", defaultExchange(vhost));
}

/** @param {Api.Replayed} plan @param {string} name */
function planView({ by_queue, duplicates, skipped_reasons }, name) {
  const isUndelivered = name === UNDELIVERED;
  const moves = Object.entries(by_queue).map(([queue, count]) =>
    isUndelivered ? t("{count} to {queue}", { count, queue }) : t("{count} back to {queue}", { count, queue }),
  );
  if (duplicates) moves.push(t("{count} dropped, as their queue has them already", { count: duplicates }));
  const stays = Object.entries(skipped_reasons).map(([reason, count]) =>
    notice("warning", t("Left in place: {count} ({reason})", { count, reason: explain(reason).text })),
  );
  return [
    h(
      "p",
      null,
      isUndelivered
        ? t("Each goes on from where it stopped: it is routed again by its exchange, or returns to its queue.")
        : t("Each leaves {name} for the queue that it died in, with its failures reset.", { name }),
    ),
    h(
      "ul.points",
      null,
      moves.map((move) => h("li", null, move)),
    ),
    stays,
  ];
}

/** @param {Api.Named} queue @param {{ cursors?: string[] }} choice @param {() => void} [onDone] */
export function askToReplay({ vhost, name }, choice, onDone) {
  const route = ["queues", vhost, name, "replay"];
  return prepareDialog(async () => {
    /** @type {Api.Replayed} */
    const plan = await send("POST", route, { body: { ...choice, dry_run: true }, nature: "slow" });
    const count = plan.replayed + plan.duplicates;
    if (count === 0) {
      const reason =
        Object.keys(plan.skipped_reasons)
          .map((it) => explain(it).text)
          .join("; ") || t("the messages have left the queue");
      throw new Error(t("Nothing can be replayed: {reason}.", { reason }));
    }
    return {
      title: t(["Replay {count} message?", "Replay {count} messages?"], { count }),
      vhost,
      action: t("Replay"),
      body: () => planView(plan, name),
      async submit() {
        /** @type {Api.Replayed} */
        const { replayed, duplicates, skipped } = await post(route, { ...choice, limit: count });
        onDone?.();
        return duplicates + skipped
          ? t("Replayed {count}; {duplicates} were duplicates, and {skipped} stay.", {
              count: replayed,
              duplicates,
              skipped,
            })
          : t(["Replayed {count} message.", "Replayed {count} messages."], { count: replayed });
      },
    };
  });
}
