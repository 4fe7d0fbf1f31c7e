// The ways in which a message leaves a queue, in words.

import { t } from "../ui/text.js";

const OUTCOMES = new Map([
  ["acked", t("Acked")],
  ["rejected", t("Rejected")],
  ["delivery_limit", t("Out of retries")],
  ["expired", t("Expired")],
  ["maxlen", t("Pushed out by the length limit")],
  ["purged", t("Purged")],
  ["deleted", t("Deleted with its queue")],
  ["unroutable", t("Reached no queue")],
  ["duplicate", t("Dropped as a duplicate")],
]);

/** @param {string} outcome */
export const outcomeText = (outcome) => OUTCOMES.get(outcome) ?? outcome;

/** The latest entry of `x-death`, which any publisher may have written. @param {Api.Content} message */
export function deathOf({ properties: { headers } }) {
  const [latest] = [/** @type {any} */ (headers?.["x-death"])].flat();
  if (typeof latest?.queue !== "string") return undefined;
  return { queue: /** @type {string} */ (latest.queue), reason: outcomeText(String(latest.reason)) };
}
