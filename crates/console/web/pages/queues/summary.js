// A queue at a glance: its troubles, figures, charts and consumers.

import { href } from "../../app/address.js";
import { get } from "../../app/api.js";
import { may } from "../../app/permissions.js";
import { depthChart, rateChart } from "../../parts/charts.js";
import { consumerColumns, consumerKey } from "../../parts/consumers.js";
import { findingsView } from "../../parts/findings.js";
import { link, queueHref, queueLink } from "../../parts/links.js";
import { h } from "../../ui/dom.js";
import { bytes, dateAndTime, duration, number, percent, relative } from "../../ui/format.js";
import { card, columns, emptyState, facts, faint, gauge, joined, notice, padded, tiles } from "../../ui/layout.js";
import { counts, table } from "../../ui/table.js";
import { t, tx } from "../../ui/text.js";
import { exclusiveUse } from "./exclusive.js";

/**
 * @import { Tab } from "../../parts/tabbed.js"
 * @import { Range } from "../../ui/chart.js"
 */

const MOST_CONSUMERS = 100;

const GUARANTEE_COUNTS = {
  retries: t("Retries"),
  duplicates: t("Duplicates dropped"),
  ack_timeouts: t("Ack timeouts"),
  lease_renewals: t("Leases renewed"),
  receipts: t("Receipts sent"),
  sent_to_undelivered: t("Kept as undelivered"),
  dead_letters_dropped: t("Dead letters lost"),
  replayed: t("Replayed"),
};

/** @param {Api.Queue} queue */
function figures(queue) {
  const { oldest_ready_age_ms: readyAge, oldest_unacknowledged_age_ms: heldAge, next_retry_at: due } = queue;
  const inState = (/** @type {Api.State} */ state) =>
    !queue.exclusive && may("read", queue) ? queueHref(queue, "messages", { state }) : undefined;
  const oldest = (/** @type {number | null} */ ms) => ms != null && t("The oldest: {time}", { time: duration(ms) });
  return tiles([
    { label: t("Ready"), value: number(queue.messages_ready), note: oldest(readyAge), href: inState("ready") },
    {
      label: t("Unacked"),
      value: number(queue.messages_unacknowledged),
      note: oldest(heldAge),
      href: inState("unacked"),
    },
    {
      label: t("Waiting"),
      value: number(queue.messages_waiting),
      note: due && tx("Next retry {when}", { when: relative(due) }),
      href: inState("waiting"),
    },
    {
      label: t("Consumers"),
      value: number(queue.consumers),
      note: queue.consumers > 0 && t("Had room {share} of the time", { share: percent(queue.consumer_capacity) }),
    },
    { label: t("Size"), value: bytes(queue.message_bytes) },
  ]);
}

/** @param {Api.Queue["priority_levels"]} levels */
function priorities(levels) {
  const deepest = Math.max(1, ...levels.map((level) => level.ready));
  const content = table(
    [
      { title: t("Priority"), cell: (level) => level.priority },
      { title: t("Ready"), look: "number", cell: (level) => [number(level.ready), gauge(level.ready / deepest)] },
      counts(t("Unacked"), "unacked"),
      counts(t("Waiting"), "waiting"),
    ],
    levels,
    { key: (level) => String(level.priority) },
  );
  return levels.some((level) => level.priority > 0) && card(t("Depth by priority"), content);
}

/** @param {Api.Queue} queue */
function details(queue) {
  const { vhost, name, groups, ledger_kept_since: since, dead_letter_queues: refuges } = queue;
  const reconcile = link(href(["reconcile"], { vhost, queue: name }), t("Reconcile"));
  return facts([
    [t("Type"), queue.type],
    [t("Policy"), queue.policy],
    [t("Operator policy"), queue.operator_policy],
    [t("Dead letters go to"), refuges.length > 0 && joined(refuges.map((refuge) => queueLink(vhost, refuge)))],
    [
      t("Groups"),
      groups != null &&
        t("{groups}, with {blocked} messages behind their first", { groups, blocked: queue.messages_blocked }),
    ],
    [t("Ledger since"), since && [dateAndTime(since), " · ", reconcile]],
    ...Object.entries(GUARANTEE_COUNTS).map(
      ([field, label]) =>
        /** @type {[string, string | false]} */ ([
          label,
          queue.guarantee_stats[field] > 0 && number(queue.guarantee_stats[field]),
        ]),
    ),
  ]);
}

/** @param {Api.Consumer[]} all */
function consumers(all) {
  const empty = emptyState(t("No consumers"), t("Messages wait here until a client consumes or gets them."));
  const busiest =
    all.length > MOST_CONSUMERS &&
    all.toSorted((a, b) => b.messages_unacknowledged - a.messages_unacknowledged).slice(0, MOST_CONSUMERS);
  const note =
    busiest && faint(t("The {count} of {total} that hold most", { count: MOST_CONSUMERS, total: all.length }));
  return card(t("Consumers"), table(consumerColumns("queue"), busiest || all, { key: consumerKey, empty }), note);
}

/** @param {Range} range @returns {Tab<Api.Queue>} */
export function summaryTab(range) {
  return {
    async load(queue) {
      /** @type {Api.Finding[]} */
      const findings = await get(["queues", queue.vhost, queue.name, "attention"]);
      return () => [
        queue.exclusive && notice("notice", exclusiveUse(queue)),
        findings.length > 0 && card(t("Needs attention"), findingsView(findings)),
        figures(queue),
        h("div.over", null, range.choice()),
        columns(depthChart(range, queue), rateChart(range, queue.message_stats)),
        consumers(queue.consumer_details),
        columns(card(t("Details"), padded(details(queue))), priorities(queue.priority_levels)),
      ];
    },
  };
}
