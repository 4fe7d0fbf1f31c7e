// The charts that several pages share.

import { chart, COUNT, flow, level, RATE } from "../ui/chart.js";
import { t } from "../ui/text.js";

/** @import { Range } from "../ui/chart.js" */

/** @param {Range} range @param {Api.Lengths} lengths */
export function depthChart(range, lengths) {
  return chart(t("Queued messages"), range, COUNT, [
    level(t("Ready"), lengths.messages_ready, lengths.messages_ready_details),
    level(t("Unacked"), lengths.messages_unacknowledged, lengths.messages_unacknowledged_details),
    level(t("Waiting"), lengths.messages_waiting, lengths.messages_waiting_details),
  ]);
}

/** @param {Range} range @param {Api.Stats} stats */
export function rateChart(range, stats) {
  const { confirm_details: confirmed, drop_unroutable_details: dropped, return_unroutable_details: returned } = stats;
  return chart(t("Message rates"), range, RATE, [
    flow(t("Published"), stats.publish_details),
    flow(t("Delivered"), stats.deliver_get_details),
    flow(t("Acked"), stats.ack_details),
    flow(t("Redelivered"), stats.redeliver_details),
    ...(dropped && returned ? [flow(t("Unroutable"), dropped, returned)] : []),
    ...(confirmed ? [flow(t("Confirmed"), confirmed)] : []),
  ]);
}
