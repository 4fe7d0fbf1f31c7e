// The audit trail's actions, and its keys and values in plain words.

import { outcomeText } from "../../parts/outcomes.js";
import { exactDuration, plain } from "../../ui/format.js";
import { facts } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/** @import { Child } from "../../ui/dom.js" */

const VERBS_BY_SUBJECT = {
  messages: "moved copied deleted edited replayed imported exported viewed taken published",
  queue: "created deleted purged paused resumed overrides.set key.forgotten offset.set",
  exchange: "created deleted purged",
  binding: "created deleted",
  policy: "set cleared",
  "operator.policy": "set cleared",
  parameter: "set cleared",
  vhost: "created updated limits.set deleted",
  user: "created password.changed tags.set limits.set accepted deleted authentication.failure authentication.success",
  permission: "created deleted",
  "topic.permission": "created deleted",
  connection: "terminated",
  repair: "started",
  export: "started",
  definitions: "exported",
  audit: "exported",
};

export const ACTIONS = Object.entries(VERBS_BY_SUBJECT).flatMap(([subject, verbs]) =>
  verbs.split(" ").map((verb) => `${subject}.${verb}`),
);

const LABELS = new Map(
  Object.entries({
    ids: t("Message ids"),
    message_id: t("Message id"),
    selection: t("Which messages"),
    changed: t("What changed"),
    body_bytes: t("Bytes in the body"),
    to_vhost: t("To the virtual host"),
    to_queue: t("To the queue"),
    to_exchange: t("To the exchange"),
    to_routing_key: t("With the routing key"),
    queues: t("Where they went"),
    duplicates: t("Dropped as duplicates"),
    skipped: t("Left in place"),
    stopped: t("Why it stopped"),
    repair: t("Action"),
    repair_id: t("Id of the repair"),
    bindings: t("Bindings"),
  }),
);

const CONDITIONS = new Map(
  Object.entries({
    ids: t("Message ids"),
    cursors: t("Single messages"),
    headers: t("Headers"),
    reason: t("Why it failed"),
    older_than_ms: t("Older than"),
    newer_than_ms: t("Newer than"),
    state: t("State"),
    limit: t("At most"),
  }),
);

/** @param {string} key */
export const labelOf = (key) => LABELS.get(key) ?? key;

/** @param {unknown} value */
export const valueText = (value) => (Array.isArray(value) ? value.map(plain).join(", ") || "–" : plain(value) || '""');

/** @param {[string, any]} condition @returns {[string, string]} */
function conditionPair([key, value]) {
  const text = key.endsWith("_ms") ? exactDuration(value) : key === "reason" ? outcomeText(value) : valueText(value);
  return [CONDITIONS.get(key) ?? key, text];
}

/** @param {[string, any]} detail @returns {[string, Child]} */
export function detailPair([key, value]) {
  if (key === "selection") {
    const conditions = Object.entries(value).map(conditionPair);
    return [labelOf(key), conditions.length > 0 ? facts(conditions) : t("All messages")];
  }
  if (key === "queues" && typeof value === "object" && !Array.isArray(value)) {
    const moves = Object.entries(value).map(([queue, count]) => t("{count} to {queue}", { count, queue }));
    return [labelOf(key), moves.join(", ")];
  }
  return [labelOf(key), valueText(value)];
}
