// Following one message: where it is now, and what has happened to it.

import { current } from "../app/address.js";
import { get, optional } from "../app/api.js";
import { page, refresh } from "../app/live.js";
import { scope, session } from "../app/session.js";
import { connectionLink, exchangeLink, queueLink } from "../parts/links.js";
import { MessageTable, peekedColumns, STATES } from "../parts/messages.js";
import { outcomeText } from "../parts/outcomes.js";
import { askToReplay, isReplayable } from "../parts/replay.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { dateAndTime, duration } from "../ui/format.js";
import { card, code, emptyState, faint, heading, joined, notice } from "../ui/layout.js";
import { t, tx } from "../ui/text.js";

/**
 * @import { Child } from "../ui/dom.js"
 * @import { Tone } from "../ui/layout.js"
 * @typedef {Api.Search & { vhost: string, events: Api.TraceEvent[] }} Result
 */

const MOST_VHOSTS = 10;
const MOST_EVENTS = 500;
const HEADER_ADVICE = t("If the id is in a header, as Celery’s is, name that in the queue’s x-ledger-header.");

const CAUSES = new Map([
  ["requeued", t("the consumer gave it back")],
  ["timeout", t("its ack timeout passed")],
  ["channel_closed", t("the consumer’s channel closed")],
]);

/** None for text that is no message id, or in a virtual host that the user only monitors. @param {string} vhost @param {string} id @returns {Promise<Api.TraceEvent[]>} */
async function eventsOf(vhost, id) {
  const trace = await optional(get(["trace", vhost, id]), [400, 401, 404]);
  return trace?.events ?? [];
}

/** @param {string} vhost @param {string} text @returns {Promise<Result>} */
async function lookIn(vhost, text) {
  /** @type {[Api.TraceEvent[], Api.Search]} */
  const [events, search] = await Promise.all([eventsOf(vhost, text), get(["search", vhost], { text })]);
  const [id, ...others] = new Set(search.found.map(({ message_id }) => message_id));
  const isFoundOtherwise = id && id !== text && events.length + others.length === 0;
  return { ...search, vhost, events: isFoundOtherwise ? await eventsOf(vhost, id) : events };
}

/** @param {Api.TraceEvent} event @param {string} vhost @returns {[Tone, string, Child]} */
function describe({ event, attempt = 1, ...facts }, vhost) {
  switch (event) {
    case "published":
      return [
        "notice",
        facts.copy ? t("Published again by a consumer") : t("Published"),
        tx("to {exchange} with the key {key}", {
          exchange: exchangeLink(vhost, facts.exchange ?? ""),
          key: code(facts.routing_key || '""'),
        }),
      ];
    case "delivered":
      return [
        "notice",
        t("Delivered, attempt {attempt}", { attempt }),
        facts.connection && tx("to {client}", { client: connectionLink(facts.connection, facts.consumer) }),
      ];
    case "failed": {
      const nextTry =
        facts.retry_at &&
        t("next try after {time}", { time: duration(Date.parse(facts.retry_at) - Date.parse(facts.at)) });
      return [
        "warning",
        t("Attempt {attempt} failed", { attempt }),
        joined([CAUSES.get(facts.cause ?? ""), nextTry].filter(Boolean), " · "),
      ];
    }
    case "acked":
      return [
        "good",
        facts.replayed ? t("Replayed") : outcomeText(event),
        facts.late && t("The ack came after the timeout."),
      ];
    case "retried":
      return ["warning", outcomeText(event), t("The consumer’s copy takes its place.")];
    case "set_aside": {
      const place = facts.set_aside_in && tx("in {queue}", { queue: queueLink(vhost, facts.set_aside_in) });
      return [
        "critical",
        outcomeText(event),
        joined([place, facts.late && t("this corrects the ack before it")].filter(Boolean), " · "),
      ];
    }
    case "duplicate":
      return facts.body_differs
        ? ["warning", t("A duplicate with another body"), t("It was not queued.")]
        : ["notice", outcomeText(event), null];
    default:
      return ["critical", outcomeText(event), null];
  }
}

/** @param {Result} result */
function timeline({ vhost, events }) {
  const left = Math.max(0, events.length - MOST_EVENTS);
  const item = (/** @type {Api.TraceEvent} */ event, /** @type {number} */ index) => {
    const [tone, what, detail] = describe(event, vhost);
    const previous = events[left + index - 1];
    const gap = previous ? `+${duration(Date.parse(event.at) - Date.parse(previous.at))}` : "";
    return h(
      "li",
      { class: tone },
      h("div", null, h("strong", null, what), " · ", queueLink(vhost, event.queue), detail && h("p", null, detail)),
      h("time", { datetime: event.at }, dateAndTime(event.at), h("small", null, gap)),
    );
  };
  const note = left > 0 && faint(t("The last {count} of {total} events", { count: MOST_EVENTS, total: events.length }));
  return card(t("Timeline"), h("ol.timeline", null, events.slice(left).map(item)), note);
}

/** @param {Result} result @param {MessageTable<Api.Search["found"][0]>} messages */
function whereabouts({ vhost, found }, messages) {
  /** @param {(typeof found)[0]} row */
  const replay = (row) =>
    isReplayable(row) && button(t("Replay"), () => askToReplay({ vhost, name: row.queue }, { cursors: [row.cursor] }));
  const content = messages.view(found, {
    vhost,
    key: (row) => JSON.stringify([vhost, row.queue, row.cursor]),
    columns: [
      { title: t("Queue"), cell: (row) => queueLink(vhost, row.queue) },
      { title: t("State"), isMinor: true, cell: (row) => STATES[row.state] },
      ...peekedColumns(vhost, found),
    ],
    after: [found.some(replay) && { title: t("Actions"), look: "control", cell: replay }],
  });
  return card(t("Where it is now"), content);
}

/** @param {Result} result */
function unsearched({ unfinished, unfinished_count: count }) {
  const text = t(
    [
      "The search stopped before the end of {names}.",
      "The search stopped before the end of {count} queues, such as {names}.",
    ],
    { count, names: unfinished.slice(0, 3).join(", ") },
  );
  return count > 0 && notice("notice", text, " ", t("A queue with a ledger finds an id at any length."));
}

export function findPage() {
  /** @type {MessageTable<Api.Search["found"][0]>} */
  const messages = new MessageTable();
  /** @param {Result} result @param {boolean} isAlone */
  const section = (result, isAlone) =>
    h(
      "div.stack",
      { key: result.vhost },
      !isAlone && h("h2", null, t("In the virtual host {vhost}", { vhost: result.vhost })),
      result.found.length > 0 && whereabouts(result, messages),
      result.events.length > 0
        ? timeline(result)
        : notice(
            "notice",
            t("A timeline takes one message id, and a queue with a ledger. Open a message to follow its id."),
            " ",
            HEADER_ADVICE,
          ),
    );
  return page({
    title: t("Find a message"),
    isStill: true,
    async load() {
      const [{ id }, vhost] = [current().query, scope()];
      const vhosts = id ? (vhost ? [vhost] : session.vhosts) : [];
      return {
        id,
        hasMore: vhosts.length > MOST_VHOSTS,
        results: await Promise.all(vhosts.slice(0, MOST_VHOSTS).map((name) => lookIn(name, id))),
      };
    },
    view({ id, hasMore, results }) {
      const hits = results.filter((result) => result.found.length + result.events.length > 0);
      const advice = t(
        "The search box takes a whole message id, correlation id or header value. A message that has left its queue is known only to a ledger.",
      );
      return [
        heading(id || t("Find a message"), {
          above: id && t("Find a message"),
          actions: id && button(t("Refresh"), refresh),
        }),
        hasMore &&
          notice(
            "notice",
            t("Only the first {count} virtual hosts were searched. Choose one at the top.", { count: MOST_VHOSTS }),
          ),
        results.map(unsearched),
        hits.map((result) => section(result, hits.length === 1)),
        hits.length === 0 &&
          h(
            "div.card",
            null,
            emptyState(id ? t("Nothing was found") : t("Paste an id into the search box"), [
              advice,
              id && [" ", HEADER_ADVICE],
            ]),
          ),
      ];
    },
  });
}
