// The queue in which a virtual host keeps what it could not deliver, and its reasons in words.

import { t } from "../ui/text.js";

export const UNDELIVERED = "amq.leveret.undelivered";

export const UNDELIVERED_REASONS = new Map([
  ["unroutable", t("Reached no queue")],
  ["exchange_deleted", t("Its delayed exchange was deleted")],
  ["no_receipt_queue", t("A receipt whose queue was gone")],
  ["duplicate", t("A duplicate with another body")],
  ["delivery_limit", t("Out of retries")],
  ["dead_letter_unroutable", t("A dead letter with no route")],
  ["dead_letter_refused", t("A dead letter that a full queue refused")],
  ["too_many_copies", t("Dead-lettered too often")],
  ["queue_deleted", t("A dead letter of a deleted queue")],
  ["copy_refused", t("A copy that a full queue refused")],
  ["undeliverable", t("Its subscriber could not take it")],
]);

/** @param {Api.Undelivered} undelivered */
export const reasonText = ({ reason }) => UNDELIVERED_REASONS.get(reason) ?? reason;

/** Where it could not go on from, which is where a replay sends it. @param {Api.Undelivered} undelivered @returns {Api.Place[]} */
export function stoppedAt({ exchange = "", queues }) {
  return queues?.map((name) => ({ kind: "queue", name })) ?? [{ kind: "exchange", name: exchange }];
}
