// Replaying, moving, copying and deleting messages: choose, count in a dry run, ask, and then do no more than that.

import { get, post, send } from "../../app/api.js";
import { clause } from "../../app/reasons.js";
import { field, input } from "../../ui/controls.js";
import { openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { notice } from "../../ui/layout.js";
import { positiveNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";
import { UNDELIVERED } from "../undelivered.js";
import { ChoiceFields } from "./choice-fields.js";
import { repairRoute } from "./holder.js";
import { affected, detailsView, earlyNotice, obstacles, someIds, VERBS } from "./outcome.js";
import { TargetFields } from "./target-fields.js";
import { unanswered } from "./unanswered.js";
import { watch } from "./watch.js";

/**
 * @import { Question } from "../../ui/dialog.js"
 * @import { Action, Holder } from "./holder.js"
 * @typedef {Api.Choice & { to?: Api.Target, rate?: number }} Order
 */

/** @param {Action} action @param {number} count */
function titleOf(action, count) {
  return {
    replay: t(["Replay {count} message?", "Replay {count} messages?"], { count }),
    move: t(["Move {count} message?", "Move {count} messages?"], { count }),
    copy: t(["Copy {count} message?", "Copy {count} messages?"], { count }),
    delete: t(["Delete {count} message?", "Delete {count} messages?"], { count }),
  }[action];
}

/** @param {Action} action @param {Holder} holder @param {Order} order */
function meaning(action, { name }, { to }) {
  if (action === "move") return t("Each leaves {name} as it is, and joins the back of its target.", { name });
  if (action === "copy") return t("The originals stay in {name}.", { name });
  if (action === "delete") return t("They leave {name} for good, and are not dead-lettered.", { name });
  if (to) return t("Each leaves {name}, and loses the history of its failures.", { name });
  return name === UNDELIVERED
    ? t("Each goes on from where it stopped: it is routed again by its exchange, or returns to its queue.")
    : t("Each leaves {name} for the queue that it failed in, with its failures reset.", { name });
}

/** @param {Action} action @param {Holder} holder @param {Order} order @returns {Promise<Api.RepairOutcome>} */
function dryRun(action, holder, order) {
  return send("POST", repairRoute(holder, action), { body: { ...order, dry_run: true }, nature: "slow" });
}

/** How many of them would be sent on before they are due. @param {Action} action @param {Holder} holder @param {Order & { limit: number }} counted */
async function countEarly(action, holder, counted) {
  if (action === "delete") return 0;
  if (holder.kind === "exchange" || counted.state === "waiting") return counted.limit;
  if (action === "replay" || counted.state === "ready") return 0;
  const { messages_waiting } = await get(["queues", holder.vhost, holder.name], { columns: "messages_waiting" });
  return messages_waiting > 0 ? affected(await dryRun(action, holder, { ...counted, state: "waiting" })) : 0;
}

/**
 * @param {Action} action @param {Holder} holder @param {Order} order @param {() => void} [onStarted]
 * @returns {Promise<Question>}
 */
async function confirmation(action, holder, order, onStarted) {
  const plan = await dryRun(action, holder, order);
  const [count, { to, rate }] = [affected(plan), order];
  if (count === 0) throw new Error(t("Nothing would be done: {reason}.", { reason: obstacles(plan) }));
  // The cursors keep other messages from standing in for those that leave meanwhile.
  const counted = { ...order, cursors: plan.cursors ?? order.cursors, as_of: plan.as_of, limit: count };
  const bounds = action === "delete" ? {} : { max_duplicates: plan.duplicates, only_to: Object.keys(plan.by_queue) };
  const early = await countEarly(action, holder, counted);
  return {
    title: titleOf(action, count),
    vhost: holder.vhost,
    action: VERBS[action],
    isDangerous: action === "delete" || plan.warnings.length > 0,
    ifUnanswered: unanswered(action, holder),
    body: () => [
      h("p", null, meaning(action, holder, order)),
      to?.vhost && h("p", null, t("They go to the virtual host {vhost}.", { vhost: to.vhost })),
      detailsView(plan, action === "replay" && !to && holder.name !== UNDELIVERED),
      plan.ids.length > 0 && h("p.ids", null, t("Ids: {ids}", { ids: someIds(plan.ids, count) })),
      earlyNotice(early),
      plan.stopped && notice("warning", t("The rest stay: {reason}.", { reason: clause(plan.stopped) })),
      plan.unacked > 0 &&
        !order.cursors &&
        h("p", null, t(["{count} unacked message stays.", "{count} unacked messages stay."], { count: plan.unacked })),
      rate && h("p", null, t("At most {count} a second.", { count: rate })),
      !order.cursors && h("p.help", null, t("Messages that have arrived since this count are left alone.")),
    ],
    async submit() {
      const { id } = await post(repairRoute(holder, action), { ...counted, ...bounds, background: true });
      onStarted?.();
      watch(action, holder, id, count);
    },
  };
}

/** For messages that are chosen already. @param {Action} action @param {Holder} holder @param {Order} order @param {() => void} [onStarted] */
export function askToRepair(action, holder, order, onStarted) {
  return prepareDialog(() => confirmation(action, holder, order, onStarted));
}

/** @param {Action} action @param {Holder} holder @param {string[]} cursors Of the ticked messages. @param {() => void} onStarted */
export function askWhatToRepair(action, holder, cursors, onStarted) {
  const chosen = new ChoiceFields(holder, cursors);
  const usual = action === "replay" ? t("Where each has failed") : undefined;
  const target = action === "delete" ? undefined : new TargetFields(holder.vhost, usual);
  /** @type {Question} */
  const question = {
    title: `${VERBS[action]}: ${holder.name}`,
    vhost: holder.vhost,
    action: t("Preview"),
    isWide: true,
    outlastsSession: true,
    body: () => [
      chosen.view(),
      target?.view(field(t("Messages a second"), input("rate", { inputmode: "numeric", placeholder: t("No limit") }))),
    ],
    async submit(values) {
      const rate = values.read("rate", (text) => (text ? positiveNumber(text, t("Messages a second")) : undefined));
      const order = { ...chosen.read(values), to: target?.read(values), rate };
      const next = await confirmation(action, holder, order, order.cursors && onStarted);
      openDialog({ ...next, earlier: { question, typed: values } });
    },
  };
  openDialog(question);
}
