// A long list. The broker filters, sorts and pages it, and the address says how.

import { adjust, current, hrefWith } from "../app/address.js";
import { get, Refusal } from "../app/api.js";
import { prefer, preference } from "../app/preferences.js";
import { button, checkbox, input } from "./controls.js";
import { openDialog } from "./dialog.js";
import { h, valueOf } from "./dom.js";
import { emptyState, faint, notice } from "./layout.js";
import { table } from "./table.js";
import { t } from "./text.js";

/**
 * @import { Child } from "./dom.js"
 * @import { Column } from "./table.js"
 */

/** @template Row @typedef {Api.Page<Row> & { complaint?: string }} Listing */

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 120;

let typing = 0;

/** @param {string[]} route @param {string} [nameFields] Where else the filter looks. @param {string} [columns] @returns {Promise<Listing<any>>} */
export async function loadList(route, nameFields, columns) {
  const { name, regex, sort, reverse, page } = current().query;
  const query = {
    name,
    name_fields: nameFields,
    columns,
    use_regex: Boolean(regex),
    sort,
    sort_reverse: Boolean(reverse),
    page_size: PAGE_SIZE,
  };
  try {
    return await get(route, { ...query, page: page ?? 1 });
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 400)) throw error;
    // The list has shrunk. Or a pattern is half typed, and its field must stay.
    if (page) return get(route, { ...query, page: 1 });
    return { items: [], page: 1, page_count: 0, filtered_count: 0, total_count: 0, complaint: error.message };
  }
}

/** @param {Column<any>} column */
function sortingHeader({ title, field, look }) {
  if (!field) return { content: look === "control" ? h("span.unseen", null, title) : title };
  const { sort, reverse } = current().query;
  const order = sort === field ? (reverse ? "descending" : "ascending") : undefined;
  const changes = { sort: field, reverse: order ? !reverse : look === "number", page: null };
  return { order, content: h("button.sorting", { type: "button", onclick: () => adjust(changes) }, title) };
}

/** By list and by column, where it differs from the usual. @returns {Record<string, boolean>} */
const columnChoices = () => JSON.parse(preference("columns"));
/** @param {Column<any>} column */
const choiceKey = (column) => `${current().path} ${column.field ?? column.title}`;
/** @param {Column<any>} column */
const isChosen = (column) => columnChoices()[choiceKey(column)] ?? !column.isOptional;

/** @param {Column<any>[]} columns */
function chooseColumns(columns) {
  openDialog({
    title: t("Columns"),
    action: t("Save"),
    body: () => columns.map((column) => checkbox(column.title, { name: choiceKey(column), checked: isChosen(column) })),
    async submit(values) {
      const chosen = Object.fromEntries(columns.map((column) => [choiceKey(column), values.has(choiceKey(column))]));
      prefer("columns", JSON.stringify({ ...columnChoices(), ...chosen }));
    },
  });
}

/** @param {Api.Page<unknown>} listing @param {Child} [more] */
function toolbar({ filtered_count, total_count }, more) {
  const { path, query } = current();
  /** @param {Event} event */
  const oninput = (event) => {
    const name = valueOf(event);
    clearTimeout(typing);
    typing = setTimeout(() => current().path === path && adjust({ name, page: null }), TYPING_PAUSE_MS);
  };
  const label = t("Filter by name");
  const shown = { count: filtered_count, total: total_count };
  return h(
    "div.toolbar",
    null,
    input("name", { type: "search", placeholder: label, "aria-label": label, value: query.name, oninput }),
    checkbox(t("Regex"), {
      checked: Boolean(query.regex),
      onchange: () => adjust({ regex: !query.regex, page: null }),
    }),
    h("span.count", null, faint(query.name ? t("{count} of {total}", shown) : t("{count} in all", shown))),
    more,
  );
}

/** @param {Api.Page<unknown>} listing */
function pager({ page, page_count }) {
  /** @param {string} label @param {number} target */
  const step = (label, target) =>
    target >= 1 && target <= page_count && h("a.button", { key: label, href: hrefWith({ page: target }) }, label);
  const place = faint(t("Page {page} of {pages}", { page, pages: page_count }));
  return page_count > 1 && h("div.pager", null, place, step(t("Previous"), page - 1), step(t("Next"), page + 1));
}

/** The filter and the pages around any view of the items. @param {Listing<unknown>} listing @param {Child} content @param {Child} empty @param {Child} [tools] */
export function listFrame(listing, content, empty, tools) {
  const noMatch = emptyState(
    t("No name matches"),
    t("Change the filter, or clear it."),
    button(t("Clear the filter"), () => adjust({ name: null })),
  );
  const nothing = listing.complaint
    ? h("div.padded", null, notice("critical", listing.complaint))
    : listing.total_count
      ? noMatch
      : empty;
  return h("div.card", null, toolbar(listing, tools), listing.items.length ? content : nothing, pager(listing));
}

/**
 * @template Row
 * @param {Listing<Row>} listing
 * @param {(Column<Row> | false)[]} wanted The first is always shown.
 * @param {{ key: (row: Row) => string, empty: Child, tools?: Child }} parts
 */
export function list(listing, wanted, { key, empty, tools }) {
  const [first, ...others] = wanted.filter((column) => column !== false);
  const content = table([first, ...others.filter(isChosen)], listing.items, { key, header: sortingHeader });
  const chooser = others.some((column) => column.isOptional) && button(t("Columns"), () => chooseColumns(others));
  return listFrame(listing, content, empty, [tools, chooser]);
}
