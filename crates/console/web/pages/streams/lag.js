// The columns that say how far a consumer or a stored offset is behind the end of its stream.

import { may } from "../../app/permissions.js";
import { link, queueHref } from "../../parts/links.js";
import { number, relative } from "../../ui/format.js";
import { faint, gauge, status } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/**
 * @template Row
 * @param {Api.Queue} queue @param {Row[]} rows @param {(row: Row) => Partial<Api.Lag> | undefined} lagOf
 * @returns {(import("../../ui/table.js").Column<Row> | false)[]}
 */
export function lagColumns(queue, rows, lagOf) {
  /** @param {string} title @param {(lag: Partial<Api.Lag>) => import("../../ui/dom.js").Child} cell */
  const column = (title, cell) => ({
    title,
    look: /** @type {const} */ ("number"),
    cell: (/** @type {Row} */ row) => cell(lagOf(row) ?? {}),
  });
  return [
    column(
      t("Next offset"),
      ({ next_offset: from }) =>
        from != null &&
        (may("read", queue) ? link(queueHref(queue, "messages", { from }), number(from)) : number(from)),
    ),
    column(t("Lag"), ({ lag }) => lag != null && (lag ? [number(lag), gauge(lag / queue.messages)] : faint("0"))),
    column(t("Oldest unread"), ({ behind_since: since }) => since && relative(since)),
    rows.some((row) => lagOf(row)?.missed) &&
      column(t("Missed"), ({ missed }) => (missed ? status("critical", number(missed)) : faint("0"))),
  ];
}
