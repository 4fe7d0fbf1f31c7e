// The ways in which a message leaves a queue, in words.

import { plain } from "../ui/format.js";
import { t } from "../ui/text.js";

const OUTCOMES = new Map([
  ["acked", t("Acked")],
  ["retried", t("Retried by its consumer")],
  ["set_aside", t("Set aside by its consumer")],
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

/** The entries of `x-death`, latest first, which any publisher may have written. @param {Api.Content} message */
export function deathsOf({ properties: { headers } }) {
  const entries = [/** @type {any} */ (headers?.["x-death"])].flat();
  if (entries.some((entry) => typeof entry?.queue !== "string")) return [];
  return entries.map(({ queue, reason = "", time, count }) => ({
    queue: /** @type {string} */ (queue),
    reason: outcomeText(plain(reason)),
    time: (typeof time === "number" && new Date(time * 1000).getTime()) || undefined,
    count: typeof count === "number" ? count : 1,
  }));
}

/** @param {Api.Content} message */
export const deathOf = (message) => deathsOf(message).at(0);
