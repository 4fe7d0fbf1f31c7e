// Getting messages as a consumer would, which may take them out of the queue.

import { post } from "../../app/api.js";
import { refresh } from "../../app/live.js";
import { MessageTable } from "../../parts/messages.js";
import { plainTab } from "../../parts/tabbed.js";
import { button, choice, field, fields, input } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { download, h } from "../../ui/dom.js";
import { Form } from "../../ui/form.js";
import { card, emptyState, padded } from "../../ui/layout.js";
import { wholeNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";

const MOST = 500;
const LOOK = "ack_requeue_true";

/** @type {Record<string, { label: string, warning: string }>} */
const MODES = {
  [LOOK]: { label: t("Leave them as they are"), warning: "" },
  ack_requeue_false: {
    label: t("Remove them (ack)"),
    warning: t("They leave the queue for good. This page then has the only copy."),
  },
  reject_requeue_true: {
    label: t("Fail them (requeue)"),
    warning: t("It counts as a failure, which may start a retry delay or use up their last retry."),
  },
  reject_requeue_false: {
    label: t("Reject them"),
    warning: t("They are dead-lettered, or dropped if the queue has no place for dead letters."),
  },
};

/** @param {Api.Named} queue */
export function getTab({ vhost, name }) {
  /** @type {{ messages: Api.Content[], table: MessageTable<Api.Content> } | undefined} */
  let got;
  const form = new Form(async (values) => {
    const [count, ackmode] = [wholeNumber(values.text("count"), t("How many")), values.text("ackmode")];
    if (count < 1 || count > MOST) throw new Error(t("Get from 1 to {most} at a time.", { most: MOST }));
    const submit = async () => {
      // Nothing is cut short, since what is removed may be nowhere else.
      got = { messages: await post(["queues", vhost, name, "get"], { count, ackmode }), table: new MessageTable() };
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
  /** @param {NonNullable<typeof got>} result */
  const resultView = ({ messages, table }) => {
    const empty = emptyState(
      t("No message was ready"),
      t("Publish one, or look for unacked and waiting ones under Messages."),
    );
    const save = () => download("messages.json", new Blob([JSON.stringify(messages, null, 2)]));
    const rows = table.view(messages, { vhost, key: (row) => String(messages.indexOf(row)), empty });
    return card(t("What you got"), rows, messages.length > 0 && button(t("Download all"), save));
  };
  const view = () => [
    card(t("Get messages"), padded(form.view(content, { action: t("Get messages") }))),
    got && resultView(got),
  ];
  // A refresh that finds the queue gone would take these messages off the page.
  return { ...plainTab(view), isStill: true };
}
