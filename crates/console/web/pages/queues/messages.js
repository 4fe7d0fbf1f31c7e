// Looking into a queue, and repairing its messages. It refreshes only on request, so that rows hold still.

import { current } from "../../app/address.js";
import { refresh } from "../../app/live.js";
import { queueHref } from "../../parts/links.js";
import { MessageTable, peekedColumns, STATES } from "../../parts/messages.js";
import { peek, peekPager } from "../../parts/peek.js";
import { askToEdit } from "../../parts/repairs/edit.js";
import { mayReachQueues } from "../../parts/repairs/holder.js";
import { VERBS } from "../../parts/repairs/outcome.js";
import { Selection } from "../../parts/repairs/selection.js";
import { button } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { number } from "../../ui/format.js";
import { emptyState, faint, tabs } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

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
 * @param {Selection} parts.selection
 * @param {MessageTable<Api.Message>} parts.messages
 * @param {Child} parts.lead The start of the toolbar.
 * @param {string} parts.whenEmpty
 */
export function messagesCard({ queue, peeked, selection, messages, lead, whenEmpty }) {
  const { vhost, name } = queue;
  const edit = (/** @type {Api.Message} */ row) =>
    row.state !== "unacked" &&
    mayReachQueues(vhost) &&
    button(VERBS.edit, () =>
      askToEdit({ kind: "queue", vhost, name }, row, peeked.whole, () => selection.forget(row.cursor)),
    );
  return h(
    "div.card",
    null,
    h(
      "div.toolbar",
      null,
      lead,
      h("span.count.aside", null, faint(t("Looking changes nothing."))),
      button(t("Refresh"), refresh),
    ),
    selection.bars(peeked.messages, queue.messages > queue.messages_unacknowledged),
    messages.view(peeked.messages, {
      vhost: queue.vhost,
      key: (row) => row.cursor,
      whole: peeked.whole,
      before: [selection.column(peeked.messages)],
      actions: edit,
      columns: peekedColumns(queue.vhost, peeked.messages, queue.consumer_details),
      empty: emptyState(t("No messages here"), whenEmpty),
    }),
    peekPager(peeked),
  );
}

/** @param {Api.Named} named @returns {Tab<Api.Queue>} */
export function messagesTab(named) {
  /** @type {MessageTable<Api.Message>} */
  const messages = new MessageTable();
  const selection = new Selection({ kind: "queue", ...named });
  return {
    isStill: true,
    async load(queue) {
      const [{ vhost, name }, { state: wished }] = [queue, current().query];
      const state = wished === "unacked" || wished === "waiting" ? wished : "ready";
      const page = await peek(["queues", vhost, name], state);
      return () =>
        messagesCard({
          queue,
          peeked: page,
          selection,
          messages,
          lead: stateChoice(queue, state),
          whenEmpty: WHEN_EMPTY[state],
        });
    },
  };
}
