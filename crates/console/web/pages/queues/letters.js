// Choosing which dead letters or undelivered messages to replay.

import { exchangeName } from "../../app/address.js";
import { changing } from "../../app/screen.js";
import { deathOf } from "../../parts/outcomes.js";
import { askToReplay, isReplayable } from "../../parts/replay.js";
import { reasonText, stoppedAt } from "../../parts/undelivered.js";
import { button } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { faint } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/** @import { Column } from "../../ui/table.js" */

/** Those that were finished late are a group of their own, so that choosing a cause repeats no work. @param {Api.Message} message */
function causeOf(message) {
  const [{ undelivered }, death] = [message, deathOf(message)];
  // The default exchange stands for all queues, and the routing key says which one was meant.
  const places =
    undelivered && stoppedAt(undelivered).map(({ name }) => name || message.routing_key || exchangeName(""));
  const cause = places ? [places.join(", "), reasonText(undelivered)] : [death?.queue, death?.reason];
  return [...cause, ...(message.finished_late ? [t("Finished late")] : [])].join(" · ");
}

/** The messages of one page that can be replayed, and those that are chosen on any page. */
export class Letters {
  #letters;
  #chosen;

  /** @param {string} vhost @param {Api.Message[]} messages @param {Set<string>} chosen Cursors. */
  constructor(vhost, messages, chosen) {
    this.#letters = messages.filter((message) => isReplayable(message, vhost));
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
      const label = t("Choose {id}", { id: row.message_id ?? row.cursor });
      return (
        this.#letters.includes(row) &&
        h("input", { type: "checkbox", "aria-label": label, checked: areChosen, onchange: act })
      );
    };
    return this.#letters.length > 0 && { title: t("Chosen"), look: "control", cell };
  }

  /** @param {Api.Named} queue */
  bar(queue) {
    const groups = Map.groupBy(this.#letters, causeOf);
    const chip = (/** @type {[string, Api.Message[]]} */ [cause, letters]) => {
      const { areChosen, act } = this.#toggle(letters);
      return h(
        "button.chip",
        { key: cause, type: "button", "aria-pressed": areChosen, onclick: act },
        cause,
        h("strong", null, letters.length),
      );
    };
    const cursors = [...this.#chosen];
    const elsewhere = cursors.length - this.#letters.filter(({ cursor }) => this.#chosen.has(cursor)).length;
    const replay = (/** @type {{ cursors?: string[] }} */ choice) => () =>
      askToReplay(queue, choice, () => this.#chosen.clear());
    return (
      groups.size + cursors.length > 0 &&
      h(
        "div.toolbar",
        null,
        groups.size > 0 && faint(t("On this page:")),
        [...groups].map(chip),
        h("span.count", null, elsewhere > 0 && faint(t("Chosen on other pages: {count}", { count: elsewhere }))),
        cursors.length > 0 &&
          button(
            t("Choose none"),
            changing(() => this.#chosen.clear()),
            { key: "none" },
          ),
        cursors.length > 0 &&
          button(t("Replay the {count} chosen", { count: cursors.length }), replay({ cursors }), { class: "primary" }),
        button(t("Replay all"), replay({}), { key: "all" }),
      )
    );
  }
}
