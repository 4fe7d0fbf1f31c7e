// Following one message: where it is now, and what has happened to it.

import { current } from "../../app/address.js";
import { page, refresh } from "../../app/live.js";
import { scope, session } from "../../app/session.js";
import { findHref, link, placeLink } from "../../parts/links.js";
import { MessageTable, peekedColumns, STATES } from "../../parts/messages.js";
import { askToRepair } from "../../parts/repairs/ask.js";
import { isReplayable } from "../../parts/repairs/holder.js";
import { button } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { card, code, emptyState, heading, joined, notice, padded } from "../../ui/layout.js";
import { t, tx } from "../../ui/text.js";
import { ID, lookIn } from "./search.js";
import { timeline } from "./timeline.js";

/** @import { Match, Result } from "./search.js" */

const MOST_VHOSTS = 10;
const HEADER_ADVICE = t("If the id is in a header, as Celery’s is, name that in the queue’s x-ledger-header.");

/** @param {string} title @param {string} vhost @param {Match[]} matches @param {MessageTable<Match>} messages */
function matchCard(title, vhost, matches, messages) {
  /** @param {Match} row */
  const replay = (row) =>
    isReplayable(row, { vhost, ...row.place }) &&
    button(t("Replay"), () => askToRepair("replay", { vhost, ...row.place }, { cursors: [row.cursor] }));
  const isById = matches.every(({ field }) => field === ID);
  const content = messages.view(matches, {
    vhost,
    key: (row) => JSON.stringify([vhost, row.place, row.cursor]),
    columns: [
      ...(isById ? [] : [{ title: t("Found in"), cell: (/** @type {Match} */ row) => code(row.field) }]),
      { title: t("Place"), cell: (row) => placeLink(vhost, row.place) },
      { title: t("State"), cell: (row) => (row.place.kind === "exchange" ? t("Delayed") : STATES[row.state]) },
      ...peekedColumns(vhost, matches),
    ],
    after: [matches.some(replay) && { title: t("Actions"), look: "control", cell: replay }],
  });
  return matches.length > 0 && card(title, content);
}

/** @param {Result} result */
function correlatedCard({ vhost, correlatedIds }) {
  const links = correlatedIds.map((id) => link(findHref(vhost, id), id));
  return links.length > 0 && card(t("Past messages with this correlation id"), padded(joined(links, " · ")));
}

/** @param {Result} result */
function unsearched({ unfinished, unfinishedCount: count }) {
  const text = t(
    [
      "The search stopped before the end of {names}.",
      "The search stopped before the end of {count} queues and exchanges, such as {names}.",
    ],
    { count, names: unfinished.slice(0, 3).join(", ") },
  );
  return count > 0 && notice("notice", text, " ", t("A queue with a ledger finds an id at any length."));
}

/** @param {Result} result @param {string} text */
function history({ vhost, events, tracedId }, text) {
  if (events.length === 0) {
    const advice = t("A timeline takes one message id, and a queue with a ledger. Open a message to follow its id.");
    return notice("notice", advice, " ", HEADER_ADVICE);
  }
  return [
    tracedId !== text &&
      notice("notice", tx("The timeline is that of {id}, which mentions it.", { id: code(tracedId) })),
    timeline(vhost, events),
  ];
}

export function findPage() {
  /** @type {MessageTable<Match>} */
  const messages = new MessageTable();
  /** @param {Result} result @param {string} text @param {boolean} isAlone */
  const section = (result, text, isAlone) => {
    const { vhost, matches } = result;
    const { own = [], others = [] } = Object.groupBy(matches, ({ field }) => (field === ID ? "own" : "others"));
    return h(
      "div.stack",
      { key: vhost },
      !isAlone && h("h2", null, t("In the virtual host {vhost}", { vhost })),
      matchCard(t("Where it is now"), vhost, own, messages),
      matchCard(t("Messages that mention it"), vhost, others, messages),
      correlatedCard(result),
      history(result, text),
    );
  };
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
      const hits = results.filter((it) => it.matches.length + it.events.length + it.correlatedIds.length > 0);
      const advice = t(
        "The search box takes a whole message id, correlation id or header value. A message that has left its queue is known only to a ledger, by its message id or correlation id.",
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
        hits.map((result) => section(result, id, hits.length === 1)),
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
