// Ticking messages on any page of a queue or a delayed exchange, and the buttons that repair them.

import { exchangeName } from "../../app/address.js";
import { changing } from "../../app/screen.js";
import { button } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { faint } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { deathOf, outcomeText } from "../outcomes.js";
import { reasonText, stoppedAt, UNDELIVERED } from "../undelivered.js";
import { askToRepair, askWhatToRepair } from "./ask.js";
import { askToExport, askToImport } from "./files.js";
import { isReplayable, mayReachQueues, mayRepair } from "./holder.js";

/**
 * @import { Column } from "../../ui/table.js"
 * @import { Action, Holder } from "./holder.js"
 */

/** Those that were finished late are a group of their own, so that choosing a cause repeats no work. @param {Api.Message} message */
function causeOf(message) {
  const [{ undelivered }, death] = [message, deathOf(message)];
  // The default exchange stands for all queues, and the routing key says which one was meant.
  const places =
    undelivered && stoppedAt(undelivered).map(({ name }) => name || message.routing_key || exchangeName(""));
  const failure = death ? [death.queue, death.reason] : [outcomeText("set_aside")];
  const cause = places ? [places.join(", "), reasonText(undelivered)] : failure;
  return [...cause, ...(message.finished_late ? [t("Finished late")] : [])].join(" · ");
}

export class Selection {
  #holder;
  /** By cursor, whether it can be replayed. @type {Map<string, boolean>} */
  #chosen = new Map();
  /** On a phone, where the buttons would push the messages off the screen. */
  #isUnfolded = false;
  #clear = () => this.#chosen.clear();

  /** @param {Holder} holder */
  constructor(holder) {
    this.#holder = holder;
  }

  /** For a message that has left. @param {string} cursor */
  forget(cursor) {
    this.#chosen.delete(cursor);
  }

  /** @param {Api.Message[]} messages */
  #toggle(messages) {
    const areChosen = messages.every(({ cursor }) => this.#chosen.has(cursor));
    const flip = (/** @type {Api.Message} */ message) =>
      areChosen ? this.forget(message.cursor) : this.#chosen.set(message.cursor, isReplayable(message, this.#holder));
    return { areChosen, act: changing(() => messages.forEach(flip)) };
  }

  /** An unacked message belongs to its consumer. @param {Api.Message[]} messages @returns {Column<Api.Message> | false} */
  column(messages) {
    const cell = (/** @type {Api.Message} */ row) => {
      const { areChosen, act } = this.#toggle([row]);
      const label = t("Choose {id}", { id: row.message_id ?? row.cursor });
      return h("input", { type: "checkbox", "aria-label": label, checked: areChosen, onchange: act });
    };
    return messages.every(({ state }) => state !== "unacked") && { title: t("Chosen"), look: "control", cell };
  }

  /** @param {Api.Message[]} failed Those of this page that can be replayed. */
  #replayBar(failed) {
    const chip = (/** @type {[string, Api.Message[]]} */ [cause, messages]) => {
      const { areChosen, act } = this.#toggle(messages);
      return h(
        "button.chip",
        { key: cause, type: "button", "aria-pressed": areChosen, onclick: act },
        cause,
        h("strong", null, messages.length),
      );
    };
    const cursors = [...this.#chosen.keys()];
    const replay = (/** @type {Api.Choice} */ choice) => () => askToRepair("replay", this.#holder, choice, this.#clear);
    const hasChosen = [...this.#chosen.values()].includes(true);
    return (
      (failed.length > 0 || hasChosen) &&
      h(
        "div.toolbar",
        { key: "replay" },
        failed.length > 0 && faint(t("On this page:")),
        [...Map.groupBy(failed, causeOf)].map(chip),
        h("span.count"),
        hasChosen &&
          button(t("Replay the {count} chosen", { count: cursors.length }), replay({ cursors }), { class: "primary" }),
        button(t("Replay all"), replay({}), { key: "all" }),
      )
    );
  }

  /** @param {Api.Message[]} messages Of this page. @param {boolean} hasAny Whether any is ready or waiting. */
  bars(messages, hasAny) {
    const [holder, cursors] = [this.#holder, [...this.#chosen.keys()]];
    const failed = messages.filter((message) => isReplayable(message, holder));
    const elsewhere = cursors.length - messages.filter(({ cursor }) => this.#chosen.has(cursor)).length;
    const offer = (/** @type {Action} */ action, /** @type {string} */ label) =>
      mayRepair(action, holder) &&
      button(label, () => askWhatToRepair(action, holder, cursors, this.#clear), {
        key: action,
        class: action === "delete" && "danger",
      });
    const mayImport = holder.kind === "queue" && holder.name !== UNDELIVERED && mayReachQueues(holder.vhost);
    const unfold = changing(() => (this.#isUnfolded = !this.#isUnfolded));
    const isFoldable = hasAny && cursors.length === 0;
    const actions = h(
      "div.toolbar",
      { key: "actions" },
      isFoldable &&
        h(
          "button.unfold",
          { type: "button", "aria-expanded": this.#isUnfolded, onclick: unfold },
          icon("next"),
          t("Repair or export"),
        ),
      hasAny && [
        failed.length > 0 && offer("replay", t("Replay…")),
        offer("move", t("Move…")),
        offer("copy", t("Copy…")),
        offer("delete", t("Delete messages…")),
        button(t("Export…"), () => askToExport(holder, cursors), { key: "export" }),
      ],
      mayImport && button(t("Import…"), () => askToImport(holder), { key: "import" }),
      cursors.length > 0 && [
        h(
          "span.count",
          null,
          faint(t("Chosen: {count}", { count: cursors.length })),
          elsewhere > 0 && faint(" · ", t("Chosen on other pages: {count}", { count: elsewhere })),
        ),
        button(t("Choose none"), changing(this.#clear), { key: "none" }),
      ],
    );
    return [(hasAny || mayImport) && actions, this.#replayBar(failed)];
  }
}
