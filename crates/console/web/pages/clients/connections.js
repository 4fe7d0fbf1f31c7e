// Connections: the list, and one.

import { go, href } from "../../app/address.js";
import { get, send } from "../../app/api.js";
import { page } from "../../app/live.js";
import { has, session } from "../../app/session.js";
import { connectionLink, trail, vhostColumn } from "../../parts/links.js";
import { exclusiveLosses } from "../../parts/losses.js";
import { messageLimit } from "../../parts/message-limit.js";
import { definitionView } from "../../parts/settings.js";
import { BYTE_RATE, chart, flow, Range } from "../../ui/chart.js";
import { button, field, input } from "../../ui/controls.js";
import { prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { bytes, dateAndTime, exactDuration, number, relative } from "../../ui/format.js";
import { badge, card, columns, emptyState, facts, heading, padded } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { counts } from "../../ui/table.js";
import { t } from "../../ui/text.js";
import { channelList, clientRoute } from "./channels.js";
import { amqp10Sessions } from "./sessions.js";
import { stateView } from "./state.js";

/** @import { Column } from "../../ui/table.js" */

/** @returns {(Column<Api.Connection> | false)[]} */
const listColumns = () => [
  {
    title: t("Client"),
    field: "user_provided_name",
    look: "name",
    cell: (row) =>
      h(
        "div",
        null,
        connectionLink(row.name, row.user_provided_name, row.user),
        row.user_provided_name && h("p.help", null, row.name),
      ),
  },
  vhostColumn(),
  { title: t("User"), field: "user", cell: (row) => row.user },
  {
    title: t("State"),
    field: "state",
    cell: (row) => [stateView(row), " ", row.ssl && badge("TLS", row.ssl_protocol ?? "")],
  },
  { title: t("Protocol"), field: "protocol", cell: (row) => row.protocol },
  counts(t("Channels"), "channels"),
  counts(t("From the client"), "recv_oct_details.rate", {}, BYTE_RATE.value),
  counts(t("To the client"), "send_oct_details.rate", {}, BYTE_RATE.value),
  counts(t("Heartbeat"), "timeout", { isOptional: true }, (seconds) => exactDuration(seconds * 1000)),
  {
    title: t("Connected"),
    field: "connected_at",
    look: "number",
    cell: (row) => relative(row.connected_at),
  },
];

export function connectionsPage() {
  const empty = emptyState(
    t("No connections"),
    t("Point a client at one of the broker’s ports. Without the tag monitoring you see only your own."),
  );
  return page({
    title: t("Connections"),
    load: () => loadList(clientRoute("connections"), "user_provided_name,user,protocol"),
    view: (connections) => [
      heading(t("Connections")),
      list(connections, listColumns(), { key: (row) => row.name, empty }),
    ],
  });
}

/** @param {Api.Connection} connection */
function askToClose({ name, user_provided_name }) {
  return prepareDialog(async (refusal) => {
    /** @type {Api.Connection} */
    const { messages_unacknowledged: count } = await get(["connections", name]);
    const losses = await exclusiveLosses([{ name }]);
    const limit = messageLimit(losses.count, refusal);
    return {
      title: t("Close the connection of {name}?", { name: user_provided_name ?? name }),
      action: t("Close the connection"),
      isDangerous: true,
      body: () => [
        h(
          "p",
          null,
          t(["{count} unacked message goes back to its queue.", "{count} unacked messages go back to their queues."], {
            count,
          }),
        ),
        losses.warning,
        limit.view,
        field(t("Reason"), input("reason", { maxlength: 200 }), { help: t("The client is told it.") }),
      ],
      async submit(values) {
        // A header takes bytes, one for each character.
        const reason = String.fromCharCode(...new TextEncoder().encode(values.text("reason")));
        await send("DELETE", ["connections", name], {
          query: limit.query(values),
          headers: reason ? { "X-Reason": reason } : {},
        });
        go(href(["connections"]));
        return t("The connection is closed.");
      },
    };
  });
}

/** @param {Api.Connection} connection */
const hasChannels = ({ protocol }) => protocol === "AMQP 0-9-1" || protocol.includes("STOMP");

/** @param {Api.Connection} connection */
function details(connection) {
  return facts([
    [t("Address"), connection.name],
    [t("Protocol"), connection.protocol],
    [t("Client ID"), connection.client_id],
    [t("User"), `${connection.user} (${connection.auth_mechanism})`],
    [t("Virtual host"), connection.vhost],
    [t("Connected"), dateAndTime(connection.connected_at)],
    ["TLS", connection.ssl ? `${connection.ssl_protocol} ${connection.ssl_cipher}` : t("off")],
    [t("Certificate"), connection.peer_cert_subject],
    [t("Heartbeat"), connection.timeout ? exactDuration(connection.timeout * 1000) : t("off")],
    [t("Channel limit"), connection.protocol === "AMQP 0-9-1" && number(connection.channel_max)],
    [t("Consumers"), connection.subscriptions != null && number(connection.subscriptions)],
    [t("Unacked"), number(connection.messages_unacknowledged)],
    [t("Largest frame"), connection.frame_max > 0 && bytes(connection.frame_max)],
  ]);
}

/** @param {string} name */
export function connectionPage(name) {
  const range = new Range("object");
  return page({
    title: name,
    /** @returns {Promise<[Api.Connection, Api.Page<Api.Channel>, Api.Amqp10Session[] | false]>} */
    async load() {
      const route = ["connections", name];
      const [connection, channels] = await Promise.all([get(route, range.query), loadList([...route, "channels"])]);
      return [connection, channels, connection.protocol.endsWith("AMQP 1-0") && (await get([...route, "sessions"]))];
    },
    view: ([connection, channels, sessions]) => [
      heading(connection.user_provided_name ?? name, {
        above: trail("connections", t("Connections")),
        beside: stateView(connection),
        actions: [
          range.choice(),
          (has("administrator") || connection.user === session.user?.name) &&
            button(t("Close"), () => askToClose(connection), { class: "danger" }),
        ],
      }),
      columns(
        chart(t("Data rates"), range, BYTE_RATE, [
          flow(t("From the client"), connection.recv_oct_details),
          flow(t("To the client"), connection.send_oct_details),
        ]),
        card(t("Details"), padded(details(connection))),
      ),
      hasChannels(connection) && [h("h2", null, t("Channels")), channelList(channels)],
      sessions && card(t("Sessions"), amqp10Sessions(sessions, connection.vhost)),
      card(t("What the client says of itself"), padded(definitionView(connection.client_properties))),
    ],
  });
}
