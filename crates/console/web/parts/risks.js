// What a preview says that a change of settings would cost.

import { h } from "../ui/dom.js";
import { notice } from "../ui/layout.js";
import { t, tx } from "../ui/text.js";
import { queueLink } from "./links.js";

/** @param {Api.Losses} losses */
export const hasRisks = (losses) => losses.messages_at_risk + losses.expiring_count + losses.full_targets.length > 0;

/** @param {string} vhost @param {Api.Losses} losses */
export function risksView(vhost, { messages_at_risk: count, expiring_count: expiring, full_targets: targets }) {
  const target = (/** @type {Api.FullTarget} */ it) =>
    h(
      "p",
      { key: it.name },
      tx(
        "{queue} has no room for their dead letters. Of up to {arriving}, it would refuse or drop {lost}, and it would push out {own} of its own.",
        {
          queue: queueLink(vhost, it.name),
          arriving: it.dead_letters,
          lost: it.dead_letters_without_room,
          own: it.messages_at_risk,
        },
      ),
    );
  return [
    count > 0 &&
      notice(
        "critical",
        t(
          [
            "{count} message may be dropped or dead-lettered.",
            "Up to {count} messages may be dropped or dead-lettered.",
          ],
          { count },
        ),
        targets.map(target),
      ),
    expiring > 0 &&
      notice(
        "warning",
        t(
          [
            "{count} queue will be deleted, with its messages, once it has been unused for its expiry time.",
            "{count} queues will be deleted, with their messages, once they have been unused for their expiry time.",
          ],
          { count: expiring },
        ),
      ),
  ];
}
