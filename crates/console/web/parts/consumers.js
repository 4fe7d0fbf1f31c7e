// The columns of a table of consumers.

import { exactDuration, number } from "../ui/format.js";
import { faint, gauge } from "../ui/layout.js";
import { t } from "../ui/text.js";
import { channelLink, connectionLink, queueLink } from "./links.js";
import { liveStatus } from "./state.js";

/** @import { Column } from "../ui/table.js" */

/** @param {Api.Consumer} consumer */
export const consumerKey = ({ channel_details: channel, consumer_tag }) =>
  `${channel.name || channel.connection_name} ${consumer_tag}`;

/** @param {Api.Consumer} consumer */
function held({ ack_required, messages_unacknowledged: count, prefetch_count: limit }) {
  if (!ack_required) return faint(t("No acks"));
  return limit
    ? [`${number(count)} / ${number(limit)}`, gauge(count / limit, count >= limit ? "warning" : "good")]
    : number(count);
}

/** @param {"queue" | "channel"} [known] What the page is about. @returns {(Column<Api.Consumer> | false)[]} */
export function consumerColumns(known) {
  return [
    { title: t("Consumer tag"), field: "consumer_tag", look: "name", cell: (row) => row.consumer_tag },
    known !== "queue" && {
      title: t("Queue"),
      field: "queue.name",
      cell: ({ queue }) => queueLink(queue.vhost, queue.name),
    },
    known !== "channel" && {
      title: t("Client"),
      field: "channel_details.user_provided_name",
      cell: ({ channel_details: channel }) =>
        connectionLink(channel.connection_name, channel.user_provided_name, channel.user),
    },
    !known && {
      title: t("Channel"),
      field: "channel_details.name",
      isOptional: true,
      cell: (row) => row.channel_details.name && channelLink(row.channel_details.name, row.channel_details.user),
    },
    {
      title: t("State"),
      field: "active",
      cell: (row) => (row.active ? liveStatus("good", t("Active")) : liveStatus("notice", t("Standing by"))),
    },
    { title: t("Unacked / prefetch"), field: "messages_unacknowledged", look: "number", cell: held },
    {
      title: t("Ack timeout"),
      field: "consumer_timeout",
      look: "number",
      cell: (row) => (row.consumer_timeout > 0 ? exactDuration(row.consumer_timeout) : faint(t("off"))),
    },
  ];
}
