// One node, by default the leader: its resources, listeners and features. In a cluster, also the list of all.

import { get, put, Refusal } from "../../app/api.js";
import { page } from "../../app/live.js";
import { has } from "../../app/session.js";
import { clusterCard, roleOf, stateOf } from "../../parts/cluster.js";
import { resources } from "../../parts/resources.js";
import { BYTES, chart, COUNT, flow, level, Range, RATE } from "../../ui/chart.js";
import { button, field, input } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { bytes, duration, number } from "../../ui/format.js";
import { card, code, columns, facts, heading, notice, padded } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/** @typedef {{ name: string, desc: string }} Feature */

/** @param {string} name */
function askToRename(name) {
  openDialog({
    title: t("Rename the cluster"),
    action: t("Save"),
    body: () =>
      field(t("Name"), input("name", { value: name, required: true }), { help: t("Clients and metrics are told it.") }),
    submit: (values) => put(["cluster-name"], { name: values.text("name") }),
  });
}

/** @param {Api.Node | Api.OtherNode} node @param {Api.Overview} overview @param {Api.Member} member */
function details(node, overview, member) {
  /** @type {[string, import("../../ui/dom.js").Child][]} */
  const storage =
    "db_dir" in node
      ? [
          [t("Data directory"), code(node.db_dir)],
          [t("Written to the journal"), bytes(node.io_write_bytes)],
          [
            t("Syncs"),
            t("{count}, of {ms} ms on average", { count: node.io_sync_count, ms: number(node.io_sync_avg_time) }),
          ],
        ]
      : [];
  return facts([
    [t("Cluster"), overview.cluster_name],
    [
      t("Version"),
      t("Leveret {own}, speaking as RabbitMQ {other}", {
        own: member.product_version ?? overview.product_version,
        other: overview.rabbitmq_version,
      }),
    ],
    [t("Uptime"), duration(node.uptime)],
    [t("Process"), t("{id}, on {count} cores", { id: node.os_pid, count: node.processors })],
    ...storage,
  ]);
}

/** @param {Api.Node} node @param {Range} range */
function charts(node, range) {
  /** @param {string} title @param {"connection" | "channel" | "queue"} kind @param {"closed" | "deleted"} ending */
  const churn = (title, kind, ending) =>
    chart(title, range, RATE, [
      flow(t("New"), node[`${kind}_created_details`]),
      flow(t("Ended"), Reflect.get(node, `${kind}_${ending}_details`)),
    ]);
  return [
    columns(
      chart(t("Memory"), range, BYTES, [level(t("In use"), node.mem_used, node.mem_used_details)]),
      chart(t("Disk"), range, BYTES, [level(t("Free"), node.disk_free, node.disk_free_details)]),
    ),
    columns(
      chart(t("File descriptors"), range, COUNT, [level(t("In use"), node.fd_used, node.fd_used_details)]),
      churn(t("Connection churn"), "connection", "closed"),
    ),
    columns(churn(t("Channel churn"), "channel", "closed"), churn(t("Queue churn"), "queue", "deleted")),
  ];
}

/** @param {Api.Overview["listeners"]} listeners */
function listenerTable(listeners) {
  return table(
    [
      { title: t("Protocol"), cell: (row) => row.protocol },
      { title: t("Address"), cell: (row) => row.ip_address },
      { title: t("Port"), look: "number", cell: (row) => row.port },
    ],
    listeners,
    { key: (row) => `${row.ip_address} ${row.port}` },
  );
}

/** @param {Feature[]} features */
const featureList = (features) => padded(facts(features.map(({ name, desc }) => [name, desc])));

/** @param {Api.Node | Api.OtherNode} node @param {Api.Overview} overview @param {Api.Member} member @param {Range} range */
function figures(node, overview, member, range) {
  return [
    columns(
      card(
        t("Details"),
        padded(details(node, overview, member)),
        has("administrator") && button(t("Rename the cluster"), () => askToRename(overview.cluster_name)),
      ),
      card(t("Resources"), [
        padded(resources(node)),
        listenerTable(overview.listeners.filter((listener) => listener.node === node.name)),
      ]),
    ),
    "db_dir" in node ? charts(node, range) : notice("notice", t("Only the leader keeps the history for charts.")),
  ];
}

/** @param {string} [name] */
export function nodePage(name) {
  const range = new Range("totals");
  return page({
    title: name ?? t("Node"),
    async load() {
      /** @type {[(Api.Node | Api.OtherNode)[], Api.Overview, Api.Cluster, Feature[], Feature[]]} */
      const [nodes, overview, cluster, flags, deprecated] = await Promise.all([
        get(["nodes"], range.query),
        get(["overview"]),
        get(["cluster"]),
        get(["feature-flags"]),
        get(["deprecated-features"]),
      ]);
      const named = (/** @type {{ name: string }} */ it) => it.name === (name ?? nodes[0].name);
      // While a node is replaced, two have its name. A single node may go by any name.
      const members = cluster.nodes.length > 1 ? cluster.nodes.filter(named) : nodes.some(named) ? cluster.nodes : [];
      const member = members.find(({ running }) => running) ?? members[0];
      if (!member) throw new Refusal(404, { error: "", reason: "" });
      return { node: nodes.find((it) => named(it) && it.running), member, overview, cluster, flags, deprecated };
    },
    view: ({ node, member, overview, cluster, flags, deprecated }) => [
      heading(node?.name ?? member.name, {
        above: [t("Node"), cluster.nodes.length > 1 && ` · ${roleOf(member, cluster)}`],
        beside: stateOf(member),
        actions: node && "db_dir" in node && range.choice(),
      }),
      clusterCard(cluster),
      node && figures(node, overview, member, range),
      columns(
        card(t("Feature flags, all enabled"), featureList(flags)),
        card(t("Deprecated in RabbitMQ, working here"), featureList(deprecated)),
      ),
    ],
  });
}
