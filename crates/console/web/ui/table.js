// Tables.

import { h } from "./dom.js";
import { number, rate } from "./format.js";
import { faint } from "./layout.js";
import { t } from "./text.js";

/**
 * @import { Child } from "./dom.js"
 */

/** A phone shows each row of a wider table as a block of labelled values. */
const MOST_ON_A_PHONE = 3;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [field] What the API sorts it by.
 * @property {"number" | "name" | "control"} [look] A control's title is only read aloud.
 * @property {boolean} [isOptional] A list leaves it out unless the user chooses it.
 */

/**
 * @template Row
 * @param {(Column<Row> | false)[]} wanted
 * @param {Row[]} rows
 * @param {object} parts
 * @param {(row: Row, index: number) => string} parts.key
 * @param {Child} [parts.empty]
 * @param {(column: Column<Row>) => { content: Child, order?: string }} [parts.header]
 * @param {(row: Row, index: number) => Child} [parts.detail] Is shown below its row, across the table.
 */
export function table(wanted, rows, { key, empty, header, detail }) {
  if (rows.length === 0) return empty;
  const columns = wanted.filter((column) => column !== false);
  const head = columns.map((column) => {
    const unsorted = column.look === "control" ? h("span.unseen", null, column.title) : column.title;
    const { content, order } = header?.(column) ?? { content: unsorted };
    return h("th", { key: column.title, scope: "col", class: column.look, "aria-sort": order }, content);
  });
  const body = rows.map((row, index) => {
    const [more, rowKey] = [detail?.(row, index), key(row, index)];
    const cells = columns.map((column) =>
      h("td", { key: column.title, class: column.look, "data-title": column.title }, column.cell(row)),
    );
    return [
      h("tr", { key: rowKey }, cells),
      more && h("tr.detail", { key: rowKey }, h("td", { colspan: columns.length }, more)),
    ];
  });
  return h(
    "div.scroller",
    null,
    h(
      "table",
      { class: columns.length > MOST_ON_A_PHONE && "wide" },
      h("thead", null, h("tr", { "data-title": header && t("Sort by") }, head)),
      h("tbody", null, body),
    ),
  );
}

/** @param {any} row @param {string} field @returns {number} */
function valueAt(row, field) {
  return field.split(".").reduce((part, name) => part?.[name], row) ?? 0;
}

/**
 * A column of the numbers in a field, whose zeros recede.
 * @param {string} title @param {string} field @param {Partial<Column<any>>} [more] @returns {Column<any>}
 */
export function counts(title, field, more, format = number) {
  const cell = (/** @type {unknown} */ row) => (valueAt(row, field) ? format(valueAt(row, field)) : faint(format(0)));
  return { title, field, look: "number", cell, ...more };
}

/** @param {string} title @param {string} figure Of `message_stats`. @param {Partial<Column<any>>} [more] */
export function rates(title, figure, more) {
  return counts(title, `message_stats.${figure}_details.rate`, more, rate);
}
