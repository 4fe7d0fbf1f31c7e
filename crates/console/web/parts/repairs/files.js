// Exporting messages as JSON Lines, and importing such a file.

import { fetchFile, send } from "../../app/api.js";
import { field, input } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { download, h } from "../../ui/dom.js";
import { Mistake } from "../../ui/mistake.js";
import { t } from "../../ui/text.js";
import { ChoiceFields } from "./choice-fields.js";
import { repairRoute } from "./holder.js";
import { affected, detailsView, summary, VERBS } from "./outcome.js";
import { unanswered } from "./unanswered.js";

/** @import { Holder } from "./holder.js" */

const LINE_END = 10;

/** @param {Blob} content */
async function countLines(content) {
  const reader = content.stream().getReader();
  let count = 0;
  for (let part; (part = (await reader.read()).value);) {
    for (let at = -1; (at = part.indexOf(LINE_END, at + 1)) >= 0;) count++;
  }
  return count;
}

/** @param {Holder} holder @param {string[]} cursors Of the ticked messages. */
export function askToExport(holder, cursors) {
  const chosen = new ChoiceFields(holder, cursors, "all");
  openDialog({
    title: `${t("Export")}: ${holder.name}`,
    vhost: holder.vhost,
    action: t("Download"),
    isWide: true,
    body: () => [
      chosen.view(),
      h(
        "p.help",
        null,
        t("The file has one line of JSON for each ready or waiting message. They stay where they are."),
      ),
    ],
    async submit(values) {
      const content = await fetchFile("POST", repairRoute(holder, "export"), { body: chosen.read(values) });
      const count = await countLines(content);
      if (count === 0) {
        throw new Error(t("Nothing was done: {reason}.", { reason: t("no ready or waiting message matches") }));
      }
      download(`${holder.name}.jsonl`, content);
      return t(["Exported {count} message.", "Exported {count} messages."], { count });
    },
  });
}

/** The same copy of the file is checked and then imported. @param {Holder} holder @param {File} body */
async function confirmation(holder, body) {
  const route = repairRoute(holder, "import");
  /** @type {Api.RepairOutcome} */
  const plan = await send("POST", route, { body, query: { dry_run: true }, nature: "slow" });
  const count = affected(plan);
  if (count === 0) throw new Mistake(t("This file has no messages."), { fields: ["file"] });
  return {
    title: t(["Import {count} message into {name}?", "Import {count} messages into {name}?"], {
      count,
      name: holder.name,
    }),
    vhost: holder.vhost,
    action: VERBS.import,
    isDangerous: plan.warnings.length > 0,
    ifUnanswered: unanswered("import", holder),
    body: () => [
      h(
        "p",
        null,
        t("They join the back of the queue, all or none. A queue that deduplicates drops those that it knows."),
      ),
      detailsView({ ...plan, by_queue: {} }),
    ],
    submit: async () => summary("import", await send("POST", route, { body })),
  };
}

/** @param {Holder} holder */
export function askToImport(holder) {
  openDialog({
    title: `${VERBS.import}: ${holder.name}`,
    vhost: holder.vhost,
    action: t("Preview"),
    body: () =>
      field(t("File"), input("file", { type: "file", required: true }), {
        help: t("JSON Lines, as an export writes them. Only payload is required on each line."),
      }),
    async submit(values) {
      openDialog(await confirmation(holder, await values.file("file")));
    },
  });
}
