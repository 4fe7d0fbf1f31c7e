// Channels and their consumers.

import { get } from "../../app/api.js";
import { page } from "../../app/live.js";
import { scope, scoped } from "../../app/session.js";
import { rateChart } from "../../parts/charts.js";
import { consumerColumns, consumerKey } from "../../parts/consumers.js";
import { channelLink, connectionLink, trail, vhostColumn } from "../../parts/links.js";
import { Range } from "../../ui/chart.js";
import { number } from "../../ui/format.js";
import { card, columns, emptyState, facts, heading, padded } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { counts, rates, table } from "../../ui/table.js";
import { t } from "../../ui/text.js";
import { stateView } from "./state.js";

/** A channel's name holds the address and the port of its client. */
const CONSUMER_FIELDS = "queue.name,channel_details.name,channel_details.user_provided_name,channel_details.user";

/** @param {"connections" | "channels"} kind */
export function clientRoute(kind) {
  const vhost = scope();
  return vhost ? ["vhosts", vhost, kind] : [kind];
}

/** @param {Api.Channel} channel */
const mode = ({ confirm, transactional }) => (confirm ? t("Confirms") : transactional ? t("Transactions") : undefined);
const noConsumers = () =>
  emptyState(t("No consumers"), t("A consumer appears here once a client subscribes to a queue."));

/** @param {Api.Page<Api.Channel>} channels */
export function channelList(channels) {
  return list(
    channels,
    [
      { title: t("Channel"), field: "name", look: "name", cell: (row) => channelLink(row.name, row.user) },
      { title: t("Client"), field: "user_provided_name", cell: (row) => row.user_provided_name },
      vhostColumn(),
      { title: t("User"), field: "user", cell: (row) => row.user },
      { title: t("State"), field: "state", cell: stateView },
      { title: t("Mode"), field: "confirm", cell: mode },
      counts(t("Consumers"), "consumer_count", { isOptional: true }),
      counts(t("Prefetch"), "prefetch_count"),
      counts(t("Unacked"), "messages_unacknowledged"),
      counts(t("Unconfirmed"), "messages_unconfirmed"),
      rates(t("Published"), "publish"),
      rates(t("Delivered"), "deliver_get", { isOptional: true }),
      rates(t("Acked"), "ack"),
    ],
    { key: (row) => row.name, empty: emptyState(t("No channels"), t("A client opens one to publish or to consume.")) },
  );
}

export function channelsPage() {
  return page({
    title: t("Channels"),
    load: () => loadList(clientRoute("channels"), "user_provided_name,user"),
    view: (channels) => [heading(t("Channels")), channelList(channels)],
  });
}

/** @param {Api.Channel} channel */
function details(channel) {
  return facts([
    [t("Connection"), connectionLink(channel.connection_details.name, channel.user_provided_name, channel.user)],
    [t("User"), channel.user],
    [t("Virtual host"), channel.vhost],
    [t("Mode"), mode(channel)],
    [t("Prefetch"), channel.prefetch_count ? number(channel.prefetch_count) : t("No limit")],
    [t("Shared prefetch"), channel.global_prefetch_count > 0 && number(channel.global_prefetch_count)],
    [t("Unacked"), number(channel.messages_unacknowledged)],
    [t("Unconfirmed"), channel.confirm && number(channel.messages_unconfirmed)],
    [t("Uncommitted"), channel.transactional && number(channel.messages_uncommitted)],
  ]);
}

/** @param {string} name */
export function channelPage(name) {
  const range = new Range("object");
  return page({
    title: name,
    /** @returns {Promise<Api.Channel>} */
    load: () => get(["channels", name], range.query),
    view: (channel) => [
      heading(name, { above: trail("channels", t("Channels")), beside: stateView(channel), actions: range.choice() }),
      columns(rateChart(range, channel.message_stats), card(t("Details"), padded(details(channel)))),
      card(
        t("Consumers"),
        table(consumerColumns("channel"), channel.consumer_details, { key: consumerKey, empty: noConsumers() }),
      ),
    ],
  });
}

export function consumersPage() {
  return page({
    title: t("Consumers"),
    load: () => loadList(scoped("consumers"), CONSUMER_FIELDS),
    view: (consumers) => [
      heading(t("Consumers")),
      list(consumers, consumerColumns(), { key: consumerKey, empty: noConsumers() }),
    ],
  });
}
