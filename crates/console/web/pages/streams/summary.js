// A stream at a glance: its range, size and retention, and how far behind each reader is.

import { get } from "../../app/api.js";
import { may } from "../../app/permissions.js";
import { rateChart } from "../../parts/charts.js";
import { consumerColumns, consumerKey } from "../../parts/consumers.js";
import { findingsView } from "../../parts/findings.js";
import { queueHref } from "../../parts/links.js";
import { chart, COUNT, level } from "../../ui/chart.js";
import { h } from "../../ui/dom.js";
import { bytes, dateAndTime, exactDuration, number, relative } from "../../ui/format.js";
import { card, columns, emptyState, facts, faint, padded, tiles } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t, tx } from "../../ui/text.js";
import { lagColumns } from "./lag.js";
import { loadOffsets, offsetsCard } from "./offsets.js";

/**
 * @import { Tab } from "../../parts/tabbed.js"
 * @import { Range } from "../../ui/chart.js"
 */

const MOST_CONSUMERS = 100;

/** @param {Api.Stream} stream */
function retention({ max_age_ms: age, max_bytes: size }) {
  const limits = [age != null && exactDuration(age), size != null && bytes(size)].filter(Boolean);
  return limits.length
    ? { value: limits.join(" · "), note: t("Older messages are dropped.") }
    : { value: t("No limit"), note: t("It grows until the disk is full.") };
}

/** @param {Api.Queue} queue @param {Api.Stream} stream */
function figures(queue, stream) {
  /** @param {string} label @param {number | null} offset @param {string | null} time */
  const end = (label, offset, time) => ({
    label,
    value: offset == null ? "–" : number(offset),
    note: time && tx("Arrived {when}", { when: relative(time) }),
    href: offset != null && may("read", queue) ? queueHref(queue, "messages", { from: offset }) : undefined,
  });
  return tiles([
    { label: t("Messages"), value: number(queue.messages) },
    end(t("First offset"), stream.first_offset, stream.first_at),
    end(t("Last offset"), stream.last_offset, stream.last_at),
    { label: t("Size"), value: bytes(stream.bytes) },
    { label: t("Retention"), ...retention(stream) },
  ]);
}

/** @param {Api.Queue} queue */
function consumers(queue) {
  const all = queue.consumer_details.toSorted((a, b) => (b.stream?.lag ?? 0) - (a.stream?.lag ?? 0));
  const shown = all.length > MOST_CONSUMERS ? all.slice(0, MOST_CONSUMERS) : queue.consumer_details;
  const content = table(
    [
      ...consumerColumns("queue").filter((column) => column && column.field !== "consumer_timeout"),
      all.some((row) => row.stream?.name) && { title: t("Name"), cell: (row) => row.stream?.name },
      ...lagColumns(queue, shown, (row) => row.stream),
    ],
    shown,
    { key: consumerKey, empty: emptyState(t("No consumers"), t("Reading a stream removes nothing from it.")) },
  );
  const note =
    all.length > shown.length &&
    faint(t("The {count} of {total} that are furthest behind", { count: shown.length, total: all.length }));
  return card(t("Consumers"), content, note);
}

/** @param {Api.Queue} queue @param {Api.Stream} stream */
function details(queue, stream) {
  return facts([
    [t("Type"), queue.type],
    [t("Policy"), queue.policy],
    [t("Operator policy"), queue.operator_policy],
    [t("Oldest message"), stream.first_at && dateAndTime(stream.first_at)],
    [t("Newest message"), stream.last_at && dateAndTime(stream.last_at)],
    [t("Duplicates dropped"), queue.guarantee_stats.duplicates > 0 && number(queue.guarantee_stats.duplicates)],
  ]);
}

/** @param {Range} range @returns {Tab<Api.Queue>} */
export function streamSummaryTab(range) {
  return {
    async load(queue) {
      /** @type {[Api.Finding[], Api.Page<Api.StoredOffset>]} */
      const [findings, offsets] = await Promise.all([
        get(["queues", queue.vhost, queue.name, "attention"]),
        loadOffsets(queue),
      ]);
      const stream = /** @type {Api.Stream} */ (queue.stream);
      const kept = level(t("Messages"), queue.messages_ready, queue.messages_ready_details);
      return () => [
        findings.length > 0 && card(t("Needs attention"), findingsView(findings)),
        figures(queue, stream),
        consumers(queue),
        offsetsCard(queue, offsets),
        h("div.over", null, range.choice()),
        columns(chart(t("Messages kept"), range, COUNT, [kept]), rateChart(range, queue.message_stats)),
        card(t("Details"), padded(details(queue, stream))),
      ];
    },
  };
}
