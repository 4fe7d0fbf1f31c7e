// The sessions of MQTT, and those of an AMQP 1.0 connection.

import { page } from "../../app/live.js";
import { scope } from "../../app/session.js";
import { connectionLink, queueLink, vhostColumn } from "../../parts/links.js";
import { liveStatus } from "../../parts/state.js";
import { h } from "../../ui/dom.js";
import { exactDuration, number, relative } from "../../ui/format.js";
import { emptyState, faint, heading, joined } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { counts, rates, table } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/** @import { Column } from "../../ui/table.js" */

const SHOWN_SUBSCRIPTIONS = 5;

/** @param {Api.MqttSession} session */
function subscriptions({ subscriptions: all }) {
  const count = all.length - SHOWN_SUBSCRIPTIONS;
  return [
    all.slice(0, SHOWN_SUBSCRIPTIONS).map(({ filter, qos }) => h("div", null, filter, " ", faint(`QoS ${qos}`))),
    count > 0 && faint(t("and {count} more", { count })),
  ];
}

/** @param {Api.MqttSession} session */
function expiry({ expiry_seconds: seconds, disconnected_at: since }) {
  if (seconds === null) return t("Never");
  if (since !== null) return relative(since + seconds * 1000);
  return seconds ? exactDuration(seconds * 1000) : faint(t("With its connection"));
}

/** @returns {(Column<Api.MqttSession> | false)[]} */
const mqttColumns = () => [
  {
    title: t("Client ID"),
    field: "client_id",
    look: "name",
    cell: ({ client_id, connection_details: connection, user }) =>
      connection ? connectionLink(connection.name, client_id, user) : client_id,
  },
  vhostColumn(),
  { title: t("User"), field: "user", cell: (row) => row.user },
  {
    title: t("State"),
    field: "connected",
    cell: (row) => (row.connected ? liveStatus("good", t("Online")) : liveStatus("notice", t("Offline"))),
  },
  { title: t("Subscriptions"), field: "subscriptions", cell: subscriptions },
  {
    title: t("Queues"),
    field: "queues",
    isOptional: true,
    cell: ({ vhost, queues }) => joined(queues.map((name) => queueLink(vhost, name))),
  },
  counts(t("Ready"), "messages_ready"),
  counts(t("Unacked"), "messages_unacknowledged"),
  { title: t("Session expiry"), field: "expiry_seconds", look: "number", cell: expiry },
];

export function mqttSessionsPage() {
  const empty = emptyState(
    t("No MQTT sessions"),
    t("A session appears here once an MQTT client connects, and can outlast its connection."),
  );
  return page({
    title: t("MQTT sessions"),
    load() {
      const vhost = scope();
      return loadList(["mqtt", "sessions", ...(vhost ? [vhost] : [])], "user");
    },
    view: (sessions) => [
      heading(t("MQTT sessions")),
      list(sessions, mqttColumns(), { key: (row) => JSON.stringify([row.vhost, row.client_id]), empty }),
    ],
  });
}

/** @param {Api.Amqp10Session[]} sessions @param {string} vhost */
export function amqp10Sessions(sessions, vhost) {
  /** @param {Api.Amqp10Session} session */
  const links = ({ outgoing_links }) =>
    outgoing_links.map(({ queue_name, credit }) =>
      h("div", null, queueLink(vhost, queue_name), " ", faint(t("credit {credit}", { credit: number(credit) }))),
    );
  return table(
    [
      { title: t("Channel"), field: "channel_number", cell: (row) => String(row.channel_number) },
      { title: t("Consumes from"), field: "outgoing_links", cell: links },
      counts(t("Unacked"), "outgoing_unsettled_deliveries"),
      counts(t("Unconfirmed"), "unconfirmed_messages"),
      rates(t("Published"), "publish"),
      rates(t("Acked"), "ack"),
    ],
    sessions,
    { key: (row) => row.name },
  );
}
