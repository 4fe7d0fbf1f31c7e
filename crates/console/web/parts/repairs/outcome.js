// What a repair would do or has done, in words.

import { clause, explain } from "../../app/reasons.js";
import { h } from "../../ui/dom.js";
import { gauge, notice } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

export const VERBS = {
  replay: t("Replay"),
  move: t("Move"),
  copy: t("Copy"),
  delete: t("Delete"),
  edit: t("Edit and re-send"),
  import: t("Import"),
};

/** @typedef {keyof typeof VERBS} Verb */

/** Those that it has dealt with, whether or not their target has kept them. @param {Api.RepairOutcome} outcome */
export const affected = ({ messages, duplicates }) => messages + duplicates;

const MOST_NAMED = 5;

/** The first few. @param {string[]} ids @param {number} total How many there are in all. */
export function someIds(ids, total = ids.length) {
  const named = ids.slice(0, MOST_NAMED);
  return [...named, ...(total > named.length ? [t("{count} more", { count: total - named.length })] : [])].join(", ");
}

/** @param {number} count */
export const shortfallSentence = (count) => t("That is fewer than the {count} that were counted.", { count });

/** @param {number} count Of the messages that are sent on before they are due. */
export function earlyNotice(count) {
  const sentence = t(
    [
      "{count} message is delayed or waiting. Its target gets it now, without the rest of its wait.",
      "{count} messages are delayed or waiting. Their target gets them now, without the rest of their wait.",
    ],
    { count },
  );
  return count > 0 && notice("notice", sentence);
}

/** @param {Verb} verb @param {Api.RepairOutcome} outcome */
export function summary(verb, { messages: count, duplicates, skipped, stopped }) {
  const done = {
    replay: t(["Replayed {count} message.", "Replayed {count} messages."], { count }),
    move: t(["Moved {count} message.", "Moved {count} messages."], { count }),
    copy: t(["Copied {count} message.", "Copied {count} messages."], { count }),
    delete: t(["Deleted {count} message.", "Deleted {count} messages."], { count }),
    edit: t(["Sent {count} edited message.", "Sent {count} edited messages."], { count }),
    import: t(["Imported {count} message.", "Imported {count} messages."], { count }),
  };
  const sentences = [
    done[verb],
    duplicates > 0 && t("Dropped as duplicates: {count}.", { count: duplicates }),
    skipped > 0 && t("Left in place: {count}.", { count: skipped }),
    stopped && stopSentence(stopped),
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @param {string} reason */
export const stopSentence = (reason) => t("It stopped early: {reason}.", { reason: clause(reason) });

/** Why a dry run has found nothing to do. @param {Api.RepairOutcome} outcome */
export function obstacles({ skipped_reasons, stopped, unacked, not_found }) {
  const reasons = [...Object.keys(skipped_reasons), ...(stopped ? [stopped] : [])].map(clause);
  const none = unacked
    ? t("no ready or waiting message matches, and consumers hold {count}", { count: unacked })
    : t("no ready or waiting message matches");
  const missing = not_found.length > 0 && t("nothing matches the ids {ids}", { ids: someIds(not_found) });
  return [reasons.join("; ") || none, missing].filter(Boolean).join("; ");
}

/** Where they go, how they may be lost there, and why some stay. @param {Api.RepairOutcome} outcome @param {boolean} [goBack] */
export function detailsView({ by_queue, duplicates, skipped_reasons, warnings, not_found }, goBack = false) {
  const moves = Object.entries(by_queue).map(([queue, count]) =>
    goBack ? t("{count} back to {queue}", { count, queue }) : t("{count} to {queue}", { count, queue }),
  );
  if (duplicates)
    moves.push(
      t(["{count} dropped, as its queue has it already", "{count} dropped, as their queue has them already"], {
        count: duplicates,
      }),
    );
  return [
    moves.length > 0 &&
      h(
        "ul.points",
        null,
        moves.map((move) => h("li", null, move)),
      ),
    warnings.map((warning) => notice("warning", explain(warning).text)),
    not_found.length > 0 && notice("warning", t("Nothing matches these ids: {ids}", { ids: someIds(not_found) })),
    Object.entries(skipped_reasons).map(([reason, count]) =>
      notice("warning", t("Left in place: {count} ({reason})", { count, reason: clause(reason) })),
    ),
  ];
}

/** @param {Api.RepairOutcome} outcome @param {number} [planned] It ends once it has dealt with so many. */
export function progressView(outcome, planned) {
  const { examined, total } = outcome;
  if (planned === undefined) {
    return h(
      "p",
      null,
      t("Looked at {count} of about {total}", { count: examined, total }),
      gauge(examined / Math.max(1, total)),
    );
  }
  return h(
    "p",
    null,
    t("{count} of {total}", { count: affected(outcome), total: planned }),
    gauge(affected(outcome) / planned),
  );
}
