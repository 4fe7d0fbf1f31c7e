// A table of messages, each of which opens to show its properties and its body.

import { changing } from "../app/screen.js";
import { button } from "../ui/controls.js";
import { download, h } from "../ui/dom.js";
import { bytes, dateAndTime, duration, number, plain, relative } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { facts, faint, joined, status } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { t } from "../ui/text.js";
import { toast } from "../ui/toast.js";
import { bodyAs, bodyBytes, looksOf } from "./body.js";
import { connectionLink, exchangeLink, findHref, link, placeLink, queueLink } from "./links.js";
import { deathOf, deathsOf } from "./outcomes.js";
import { reasonText, stoppedAt } from "./undelivered.js";

/**
 * @import { Child } from "../ui/dom.js"
 * @import { Column } from "../ui/table.js"
 * @import { Look } from "./body.js"
 */

/** Of each body. More can be downloaded. */
export const SHOWN_BYTES = 64 * 1024;
const EXCERPT_LENGTH = 80;
export const DEATH_HEADER = /^x-(death$|(first|last)-death-)/;
const LOOKS = { json: "JSON", text: t("Text"), hex: t("Hex") };

export const STATES = { ready: t("Ready"), unacked: t("Unacked"), waiting: t("Waiting") };

/** The id that timelines go by, which may come from a header. @param {Api.Content & Partial<Api.Message>} message */
const idOf = (message) => message.message_id ?? message.properties.message_id;

/** @param {Api.Content} message */
function excerpt({ payload, payload_encoding, payload_bytes }) {
  if (payload_encoding === "base64") return faint(t("Binary, {size}", { size: bytes(payload_bytes) }));
  return payload ? h("code.excerpt", null, payload.slice(0, EXCERPT_LENGTH)) : faint(t("Empty"));
}

/** @param {string} vhost @param {Api.Undelivered} undelivered */
const stopLinks = (vhost, undelivered) => joined(stoppedAt(undelivered).map((place) => placeLink(vhost, place)));

/** @param {Api.Message} message */
function why(message) {
  const reason = message.undelivered ? reasonText(message.undelivered) : deathOf(message)?.reason;
  return message.finished_late ? [reason, " ", status("good", t("Finished late"))] : reason;
}

/** The columns that some of these messages have a value for. @param {string} vhost @param {Api.Message[]} messages @param {Api.Consumer[]} [consumers] @returns {Column<Api.Message>[]} */
export function peekedColumns(vhost, messages, consumers = []) {
  const clients = new Map(consumers.map(({ channel_details: it }) => [it.connection_name, it]));
  const holderLink = (/** @type {NonNullable<Api.Message["holder"]>} */ { connection, consumer_tag }) =>
    connectionLink(
      connection,
      clients.get(connection)?.user_provided_name ?? consumer_tag,
      clients.get(connection)?.user,
    );
  /** @type {Column<Api.Message>[]} */
  const columns = [
    {
      title: t("Died in"),
      cell: (row) => !row.undelivered && deathOf(row) && queueLink(vhost, deathOf(row)?.queue ?? ""),
    },
    { title: t("Stopped at"), cell: ({ undelivered }) => undelivered && stopLinks(vhost, undelivered) },
    { title: t("Why"), cell: why },
    { title: t("Attempts"), look: "number", cell: (row) => row.attempts_before_death },
    {
      title: t("Held by"),
      cell: ({ holder }) => holder && holderLink(holder),
    },
    {
      title: t("Held for"),
      look: "number",
      cell: ({ holder }) => holder && duration(Date.now() - Date.parse(holder.since)),
    },
    { title: t("Due"), look: "number", cell: (row) => row.due_at && relative(row.due_at) },
    { title: t("Group"), cell: (row) => row.blocked && status("warning", t("Blocked")) },
    {
      title: t("Failures"),
      look: "number",
      cell: (row) => row.delivery_count > 0 && number(row.delivery_count),
    },
    { title: t("Arrived"), look: "number", cell: (row) => relative(row.published_at) },
  ];
  return columns.filter((column) => messages.some((message) => column.cell(message)));
}

/** A browser takes seconds to lay out megabytes. @param {Api.Content} message */
const cut = (message) => ({ ...message, payload: message.payload.slice(0, SHOWN_BYTES) });

/** @template {Api.Content} Row */
export class MessageTable {
  /** The open rows. @type {Map<string, Look>} */
  #open = new Map();

  /**
   * @param {Row[]} messages
   * @param {object} parts
   * @param {string} parts.vhost
   * @param {(row: Row) => string} parts.key
   * @param {(row: Row) => Promise<Api.Content>} [parts.whole] Fetches one that is cut short.
   * @param {(Column<Row> | false)[]} [parts.before]
   * @param {Column<Row>[]} [parts.columns]
   * @param {(Column<Row> | false)[]} [parts.after]
   * @param {(row: Row) => Child} [parts.actions] For an open message.
   * @param {Child} [parts.empty]
   */
  view(messages, { vhost, key, whole, before = [], columns = [], after = [], actions, empty }) {
    /** @param {Row} row */
    const opener = (row) => {
      const isOpen = this.#open.has(key(row));
      const onclick = changing(() =>
        isOpen ? this.#open.delete(key(row)) : this.#open.set(key(row), looksOf(cut(row))[0]),
      );
      return h(
        "button.opener",
        { type: "button", "aria-expanded": isOpen, onclick },
        icon("next"),
        idOf(row) || faint(t("No id")),
      );
    };
    /** @type {(Column<Row> | false)[]} */
    const all = [
      ...before,
      { title: t("Message"), look: "name", cell: opener },
      { title: t("Routing key"), cell: (row) => row.routing_key },
      messages.some((row) => row.properties.priority) && {
        title: t("Priority"),
        look: "number",
        cell: (row) => row.properties.priority ?? 0,
      },
      ...columns,
      { title: t("Body"), cell: excerpt },
      ...after,
    ];
    const detail = (/** @type {Row} */ row) =>
      this.#open.has(key(row)) &&
      h("div.message", null, about(row, vhost), this.#body(row, key(row), whole, actions?.(row)));
    return table(all, messages, { key, empty, detail });
  }

  /** @param {Row} message @param {string} key @param {(row: Row) => Promise<Api.Content>} [whole] @param {Child} [actions] */
  #body(message, key, whole, actions) {
    const shown = cut(message);
    const [look = "text", size] = [this.#open.get(key), bodyBytes(shown).length];
    const isCut = size < message.payload_bytes;
    const pick = (/** @type {Look} */ other) =>
      h(
        "button",
        { type: "button", "aria-pressed": other === look, onclick: changing(() => this.#open.set(key, other)) },
        LOOKS[other],
      );
    const save = () =>
      (isCut && whole ? whole(message) : Promise.resolve(message)).then(
        (content) => download("message.bin", new Blob([bodyBytes(content)])),
        (error) => toast(error.message, "critical"),
      );
    const sizes = { shown: bytes(size), size: bytes(message.payload_bytes) };
    return h(
      "div.payload",
      null,
      h(
        "div.actions",
        null,
        h("div.segments", { role: "group", "aria-label": t("Show the body as") }, looksOf(shown).map(pick)),
        faint(isCut ? t("The first {shown} of {size}", sizes) : sizes.size),
        (!isCut || whole || message.payload.length > SHOWN_BYTES) && button(t("Download"), save),
        actions,
      ),
      h("pre", { class: look, tabindex: 0 }, bodyAs(shown, look)),
    );
  }
}

/** @param {string} title @param {[string, Child][]} pairs */
const section = (title, pairs) => pairs.length > 0 && [h("p.subhead", null, title), facts(pairs)];

/** @param {Api.Content & Partial<Api.Message>} message @param {string} vhost */
function about(message, vhost) {
  const {
    exchange,
    routing_key,
    undelivered,
    finished_late,
    properties: { headers = {}, message_id, ...properties },
  } = message;
  const id = idOf(message);
  /** @type {[string, Child][]} */
  const deaths = deathsOf(message).map(({ queue, reason, time, count }) => [
    queue,
    joined([reason, time && dateAndTime(time), count > 1 && t("{count} times", { count })].filter(Boolean), " · "),
  ]);
  /** @returns {[string, Child][]} */
  const pairs = (/** @type {Api.Table} */ values) =>
    Object.entries(values).map(([name, value]) => [name, plain(value)]);
  return h(
    "div",
    null,
    facts([
      [t("Message id"), id && link(findHref(vhost, id), id)],
      ["message_id", message_id !== id && message_id],
      [t("Exchange"), exchangeLink(vhost, exchange)],
      [t("Routing key"), routing_key],
      [t("Redelivered"), message.redelivered != null && (message.redelivered ? t("Yes") : t("No"))],
      [t("Stopped at"), undelivered && stopLinks(vhost, undelivered)],
      [
        t("Finished late"),
        finished_late && t("Its consumer acked it after the timeout, so the work is done. “Replay all” leaves it."),
      ],
      ...pairs(properties),
    ]),
    section(t("Deaths"), deaths),
    section(
      t("Headers"),
      pairs(headers).filter(([name]) => deaths.length === 0 || !DEATH_HEADER.test(name)),
    ),
  );
}
