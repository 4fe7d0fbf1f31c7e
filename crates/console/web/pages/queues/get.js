// Getting messages as a consumer would, which may take them out of the queue.

import { post } from "../../app/api.js";
import { refresh } from "../../app/live.js";
import { changing } from "../../app/screen.js";
import { MessageTable } from "../../parts/messages.js";
import { plainTab } from "../../parts/tabbed.js";
import { discard, keep, save, takenFrom } from "../../parts/taken.js";
import { button, choice, field, fields, input } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { Form } from "../../ui/form.js";
import { timeOfDay } from "../../ui/format.js";
import { card, emptyState, padded } from "../../ui/layout.js";
import { Mistake } from "../../ui/mistake.js";
import { wholeNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";

/** @import { Batch } from "../../parts/taken.js" */

const MOST = 500;
const LOOK = "ack_requeue_true";

/** @type {Record<string, { label: string, warning: string, removes?: true }>} */
const MODES = {
  [LOOK]: { label: t("Leave them as they are"), warning: "" },
  ack_requeue_false: {
    label: t("Remove them (ack)"),
    warning: t("They leave the queue for good. This browser tab then has the only copy."),
    removes: true,
  },
  reject_requeue_true: {
    label: t("Fail them (requeue)"),
    warning: t("It counts as a failure, which may start a retry delay or use up their last retry."),
  },
  reject_requeue_false: {
    label: t("Reject them"),
    warning: t("They are dead-lettered, or dropped if the queue has no place for dead letters."),
    removes: true,
  },
};

/** @param {Batch} batch @param {() => void} onDiscarded */
function askToDiscard(batch, onDiscarded) {
  openDialog({
    title: t(["Discard {count} message?", "Discard {count} messages?"], { count: batch.messages.length }),
    action: t("Discard"),
    isDangerous: true,
    body: () =>
      h(
        "p",
        null,
        batch.isSaved ? t("You have downloaded them.") : t("You have not downloaded them. This cannot be undone."),
      ),
    async submit() {
      discard(batch);
      onDiscarded();
    },
  });
}

/** @param {Api.Named} queue */
export function getTab({ vhost, name }) {
  /** @type {Batch | undefined} */
  let got;
  /** @type {MessageTable<Api.Content>} */
  const table = new MessageTable();
  const form = new Form(async (values) => {
    const [count, ackmode] = [values.read("count", (text) => wholeNumber(text, t("How many"))), values.text("ackmode")];
    if (count < 1 || count > MOST)
      throw new Mistake(t("Get from 1 to {most} at a time.", { most: MOST }), { fields: ["count"] });
    const submit = async () => {
      // Nothing is cut short, since what is removed may be nowhere else.
      const messages = await post(["queues", vhost, name, "get"], { count, ackmode });
      got = { vhost, name, messages, at: Date.now(), isSaved: false };
      if (MODES[ackmode].removes && messages.length > 0) keep(got);
    };
    if (ackmode === LOOK) return submit().then(refresh);
    openDialog({
      title: t(["Take {count} message from {name}?", "Take up to {count} messages from {name}?"], { count, name }),
      vhost,
      action: MODES[ackmode].label,
      isDangerous: true,
      body: () => h("p", null, MODES[ackmode].warning),
      submit,
    });
  });
  const modes = Object.entries(MODES).map(([mode, { label }]) => /** @type {[string, string]} */ ([mode, label]));
  const content = fields(
    field(t("How many"), input("count", { value: "1", inputmode: "numeric", required: true })),
    field(t("Afterwards"), choice(modes, { name: "ackmode" })),
  );
  /** @param {Batch} batch */
  const resultView = (batch) => {
    const { messages, at } = batch;
    const empty = emptyState(
      t("No message was ready"),
      t("Publish one, or look for unacked and waiting ones under Messages."),
    );
    const rows = table.view(messages, { vhost, key: (row) => `${at} ${messages.indexOf(row)}`, empty });
    return card(batch === got ? t("What you got") : t("Taken at {time}", { time: timeOfDay(at) }), rows, [
      messages.length > 0 &&
        button(
          t("Download all"),
          changing(() => save([batch])),
        ),
      takenFrom(batch).includes(batch) &&
        button(t("Discard"), () => askToDiscard(batch, () => (got = got === batch ? undefined : got))),
    ]);
  };
  const view = () => [
    card(t("Get messages"), padded(form.view(content, { action: t("Get messages") }))),
    [...new Set([got, ...takenFrom({ vhost, name })])].map((batch) => batch && resultView(batch)),
  ];
  // A refresh that finds the queue gone would take these messages off the page.
  return { ...plainTab(view), isStill: true };
}
