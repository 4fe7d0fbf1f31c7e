// The first page: what needs attention, and then the broker's figures.

import { href } from "../app/address.js";
import { get } from "../app/api.js";
import { page } from "../app/live.js";
import { has, scope, scoped } from "../app/session.js";
import { depthChart, rateChart } from "../parts/charts.js";
import { allIsWell, findingsView } from "../parts/findings.js";
import { declareLink, link, namedKey, queueLink, vhostColumn } from "../parts/links.js";
import { resources } from "../parts/resources.js";
import { Range } from "../ui/chart.js";
import { duration, number } from "../ui/format.js";
import { card, columns, emptyState, heading, padded, tiles } from "../ui/layout.js";
import { counts, rates, table } from "../ui/table.js";
import { t } from "../ui/text.js";

const MOST_FINDINGS = 6;
const MOST_QUEUES = 5;

/** @param {Api.Page<Api.Finding>} findings */
function attention({ items, total_count: count }) {
  const all = count > items.length && link(href(["attention"], { vhost: scope() }), t("See all {count}", { count }));
  return card(t("Needs attention"), count ? findingsView(items) : allIsWell(), all);
}

/** @param {Api.Overview} overview */
function totals({ object_totals: objects, queue_totals: lengths, messages_in_streams: count }) {
  /** @param {keyof typeof objects} route @param {string} label */
  const tile = (route, label) => ({ label, value: number(objects[route]), href: href([route], { vhost: scope() }) });
  return tiles([
    {
      label: t("Messages"),
      value: number(lengths.messages),
      note: count > 0 && t("{count} of them in streams", { count }),
      href: href(["queues"], { vhost: scope(), sort: "messages", reverse: true }),
    },
    tile("queues", t("Queues")),
    tile("exchanges", t("Exchanges")),
    tile("connections", t("Connections")),
    tile("channels", t("Channels")),
    tile("consumers", t("Consumers")),
  ]);
}

/** @param {Api.Queue[]} queues */
function longest(queues) {
  const empty = emptyState(
    t("No queues yet"),
    t("Clients declare them as they start, or you can add one."),
    declareLink("queues"),
  );
  return table(
    [
      { title: t("Queue"), look: "name", cell: (row) => queueLink(row.vhost, row.name) },
      vhostColumn(),
      counts(t("Messages"), "messages"),
      counts(t("Consumers"), "consumers"),
      rates(t("Acked"), "ack"),
    ],
    queues,
    { key: namedKey, empty },
  );
}

export function overviewPage() {
  const range = new Range("totals");
  return page({
    title: t("Overview"),
    /** @returns {Promise<[Api.Overview, Api.Page<Api.Finding>, Api.Page<Api.Queue>, Api.Node[]]>} */
    load: () =>
      Promise.all([
        get(scoped("overview"), range.query),
        get(scoped("attention"), { page: 1, page_size: MOST_FINDINGS }),
        get(scoped("queues"), { page: 1, page_size: MOST_QUEUES, sort: "messages", sort_reverse: true }),
        has("monitoring") ? get(["nodes"]) : [],
      ]),
    view: ([overview, findings, queues, [node]]) => [
      heading(t("Overview"), {
        below: [
          overview.cluster_name,
          ` · Leveret ${overview.product_version}`,
          node && ` · ${t("up for {time}", { time: duration(node.uptime) })}`,
        ],
        actions: range.choice(),
      }),
      attention(findings),
      totals(overview),
      columns(depthChart(range, overview.queue_totals), rateChart(range, overview.message_stats)),
      columns(
        card(t("Longest queues"), longest(queues.items)),
        node && card(t("Resources"), padded(resources(node)), link(href(["nodes"]), t("See the node"))),
      ),
    ],
  });
}
