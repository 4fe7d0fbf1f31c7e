// Looking into a queue, and replaying its dead letters. It refreshes only on request, so that rows hold still.

import { current } from "../../app/address.js";
import { refresh } from "../../app/live.js";
import { changing } from "../../app/screen.js";
import { queueHref } from "../../parts/links.js";
import { MessageTable, peekedColumns, STATES } from "../../parts/messages.js";
import { deathOf } from "../../parts/outcomes.js";
import { peek, peekPager } from "../../parts/peek.js";
import { askToReplay } from "../../parts/replay.js";
import { button } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { number } from "../../ui/format.js";
import { emptyState, faint, tabs } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/**
 * @import { Tab } from "../../parts/tabbed.js"
 * @import { Column } from "../../ui/table.js"
 */

const WHEN_EMPTY = {
  ready: t("A message is ready while it waits for a consumer."),
  unacked: t("A message is unacked while a consumer holds it."),
  waiting: t("A message is waiting during the pause before a retry."),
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

/** The dead letters of one page, and which of them are chosen. */
class Letters {
  #letters;
  #chosen;

  /** @param {Api.Message[]} messages @param {Set<string>} chosen Cursors. */
  constructor(messages, chosen) {
    this.#letters = messages.filter((message) => message.state === "ready" && deathOf(message));
    this.#chosen = chosen;
  }

  /** @param {Api.Message[]} letters */
  #toggle(letters) {
    const areChosen = letters.every(({ cursor }) => this.#chosen.has(cursor));
    const act = changing(() =>
      letters.forEach(({ cursor }) => (areChosen ? this.#chosen.delete(cursor) : this.#chosen.add(cursor))),
    );
    return { areChosen, act };
  }

  /** @returns {Column<Api.Message> | false} */
  column() {
    const cell = (/** @type {Api.Message} */ row) => {
      const { areChosen, act } = this.#toggle([row]);
      const label = t("Choose {id}", { id: row.properties.message_id ?? row.cursor });
      return (
        this.#letters.includes(row) &&
        h("input", { type: "checkbox", "aria-label": label, checked: areChosen, onchange: act })
      );
    };
    return this.#letters.length > 0 && { title: t("Chosen"), look: "control", cell };
  }

  /** @param {Api.Named} queue */
  bar(queue) {
    const groups = Map.groupBy(this.#letters, (letter) => `${deathOf(letter)?.queue} · ${deathOf(letter)?.reason}`);
    const chip = (/** @type {[string, Api.Message[]]} */ [cause, letters]) => {
      const { areChosen, act } = this.#toggle(letters);
      return h(
        "button.chip",
        { key: cause, type: "button", "aria-pressed": areChosen, onclick: act },
        cause,
        h("strong", null, letters.length),
      );
    };
    const cursors = this.#letters.map(({ cursor }) => cursor).filter((cursor) => this.#chosen.has(cursor));
    const replay = (/** @type {{ cursors?: string[] }} */ choice) => () =>
      askToReplay(queue, choice, () => this.#chosen.clear());
    return (
      groups.size > 0 &&
      h(
        "div.toolbar",
        null,
        faint(t("On this page:")),
        [...groups].map(chip),
        h("span.count"),
        cursors.length > 0 &&
          button(t("Replay the {count} chosen", { count: cursors.length }), replay({ cursors }), { class: "primary" }),
        button(t("Replay all"), replay({}), { key: "all" }),
      )
    );
  }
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
      const letters = new Letters(page.messages, chosen);
      return () =>
        h(
          "div.card",
          null,
          h(
            "div.toolbar",
            null,
            stateChoice(queue, state),
            h("span.count", null, faint(t("Looking changes nothing."))),
            button(t("Refresh"), refresh),
          ),
          letters.bar(queue),
          messages.view(page.messages, {
            vhost,
            key: (row) => row.cursor,
            whole: page.whole,
            before: [letters.column()],
            columns: peekedColumns(vhost, page.messages, queue.consumer_details),
            empty: emptyState(t("No messages here"), WHEN_EMPTY[state]),
          }),
          peekPager(page),
        );
    },
  };
}
