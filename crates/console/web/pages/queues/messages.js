// Looking into a queue, and replaying its dead letters. It refreshes only on request, so that rows hold still.

import { current } from "../../app/address.js";
import { refresh } from "../../app/live.js";
import { queueHref } from "../../parts/links.js";
import { MessageTable, peekedColumns, STATES } from "../../parts/messages.js";
import { peek, peekPager } from "../../parts/peek.js";
import { button } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { number } from "../../ui/format.js";
import { emptyState, faint, tabs } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { Letters } from "./letters.js";

/** @import { Peeked } from "../../parts/peek.js" */
/** @import { Tab } from "../../parts/tabbed.js" */
/** @import { Child } from "../../ui/dom.js" */

const WHEN_EMPTY = {
  ready: t("A message is ready while it waits for a consumer."),
  unacked: t("A message is unacked while a consumer holds it."),
  waiting: t("A message is waiting until its retry delay is over."),
};

/** @param {Api.Queue} queue @param {Api.State} opened */
function stateChoice(queue, opened) {
  const counts = {
    ready: queue.messages_ready,
    unacked: queue.messages_unacknowledged,
    waiting: queue.messages_waiting,
  };
  const entry = (/** @type {Api.State} */ state) => ({
    label: [STATES[state], " ", h("strong", null, number(counts[state]))],
    href: queueHref(queue, "messages", { state }),
    isOpen: state === opened,
  });
  return tabs(/** @type {const} */ (["ready", "unacked", "waiting"]).map(entry), "segments", t("State"));
}

/**
 * @param {object} parts
 * @param {Api.Queue} parts.queue
 * @param {Peeked} parts.peeked
 * @param {Letters} parts.letters
 * @param {MessageTable<Api.Message>} parts.messages
 * @param {Child} parts.lead The start of the toolbar.
 * @param {string} parts.whenEmpty
 */
export function messagesCard({ queue, peeked, letters, messages, lead, whenEmpty }) {
  return h(
    "div.card",
    null,
    h(
      "div.toolbar",
      null,
      lead,
      h("span.count", null, faint(t("Looking changes nothing."))),
      button(t("Refresh"), refresh),
    ),
    letters.bar(queue),
    messages.view(peeked.messages, {
      vhost: queue.vhost,
      key: (row) => row.cursor,
      whole: peeked.whole,
      before: [letters.column()],
      columns: peekedColumns(queue.vhost, peeked.messages, queue.consumer_details),
      empty: emptyState(t("No messages here"), whenEmpty),
    }),
    peekPager(peeked),
  );
}

/** @returns {Tab<Api.Queue>} */
export function messagesTab() {
  /** @type {MessageTable<Api.Message>} */
  const messages = new MessageTable();
  /** @type {Set<string>} */
  const chosen = new Set();
  return {
    isStill: true,
    async load(queue) {
      const [{ vhost, name }, { state: wished }] = [queue, current().query];
      const state = wished === "unacked" || wished === "waiting" ? wished : "ready";
      const page = await peek(["queues", vhost, name], state);
      const letters = new Letters(vhost, page.messages, chosen);
      return () =>
        messagesCard({
          queue,
          peeked: page,
          letters,
          messages,
          lead: stateChoice(queue, state),
          whenEmpty: WHEN_EMPTY[state],
        });
    },
  };
}
