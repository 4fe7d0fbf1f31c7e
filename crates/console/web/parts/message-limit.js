// The number of messages that a question has shown goes with its request, so that the broker costs no more.

import { checkbox } from "../ui/controls.js";
import { t } from "../ui/text.js";

/**
 * @import { Refusal } from "../app/api.js"
 * @import { Values } from "../ui/form.js"
 */

/** The broker's count, if it has refused for that. @param {Refusal} [refusal] */
export function countAtRisk(refusal) {
  const found = refusal?.reason.match(/^the number of messages at risk is (\d+)/);
  return found ? Number(found[1]) : undefined;
}

/**
 * A busy queue outgrows every count, so a question that is asked again offers to do without.
 * @param {number} count @param {Refusal} [refusal] Of the answer before.
 */
export function messageLimit(count, refusal) {
  const hasGrown = countAtRisk(refusal) !== undefined;
  return {
    view: hasGrown && checkbox(t("Go ahead even if there are more by now"), { name: "unlimited" }),
    query: (/** @type {Values} */ values) => ({ "max-messages": values.has("unlimited") ? undefined : count }),
  };
}
