// Exporting and importing definitions.

import { fetchFile, send } from "../../app/api.js";
import { page } from "../../app/live.js";
import { resume, scope, session } from "../../app/session.js";
import { countAtRisk, messageLimit } from "../../parts/message-limit.js";
import { risksView } from "../../parts/risks.js";
import { choice, field, input } from "../../ui/controls.js";
import { askWithFigures } from "../../ui/dialog.js";
import { download, h } from "../../ui/dom.js";
import { Form } from "../../ui/form.js";
import { timeOfDay } from "../../ui/format.js";
import { card, columns, facts, heading, notice, padded } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { countDefinitions } from "./definition-counts.js";

/**
 * @import { Refusal } from "../../app/api.js"
 * @import { Question } from "../../ui/dialog.js"
 * @import { Values } from "../../ui/form.js"
 */

/** @param {string} vhost */
const routeOf = (vhost) => ["definitions", vhost].filter(Boolean);

/** @param {string} id */
function extentField(id) {
  return field(
    t("Virtual host"),
    choice([["", t("The whole broker")], ...session.vhosts], { id, name: "vhost", value: scope() ?? "" }),
  );
}

/** @typedef {{ name: string, at: number, counts: [string, string][], remarks: string[] }} Outcome */

/** It outlasts the page, since an import can end the session that made it. @type {Outcome | undefined} */
let lastImport;

/** @param {Outcome} outcome */
function outcomeView({ name, at, counts, remarks }) {
  const points = remarks.map((remark) => h("li", null, remark));
  const file = [h("p.subhead", null, t("In {name}, sent at {time}", { name, time: timeOfDay(at) })), facts(counts)];
  if (remarks.length) return notice("warning", t("Imported, except for this:"), h("ul.points", null, points), file);
  return counts.length
    ? notice("good", t("Everything is imported."), file)
    : notice("warning", t("This file has no definitions. Nothing was imported."));
}

/** An import has no preview, so the first request allows no loss, and its refusal gives the number. @param {Values} values */
async function askToImport(values) {
  const [file, vhost] = [await values.file("file"), values.exact("vhost")];
  const counts = await countDefinitions(file, vhost);
  lastImport = undefined;
  await askWithFigures(async (refusal) => importQuestion(file, vhost, counts, refusal));
}

/** @param {File} file @param {string} vhost @param {Outcome["counts"] | undefined} counts @param {Refusal} [refusal] @returns {Question} */
function importQuestion(file, vhost, counts, refusal) {
  const atRisk = countAtRisk(refusal) ?? 0;
  const limit = messageLimit(atRisk, refusal);
  return {
    title: t("Import {name} into {target}?", { name: file.name, target: vhost || t("the whole broker") }),
    action: t("Import"),
    isDangerous: true,
    body: () => [
      counts && (counts.length ? facts(counts) : notice("warning", t("It has no definitions."))),
      h("p", null, t("Users, permissions and policies of the same name are replaced.")),
      risksView(vhost, { messages_at_risk: atRisk, expiring_count: 0, full_targets: [] }),
      limit.view,
    ],
    async submit(values) {
      const answer = await send("POST", routeOf(vhost), {
        body: file,
        query: { remarks: "true", ...limit.query(values) },
      });
      const remarks = answer ? [...answer.skipped, ...answer.remarks] : [];
      lastImport = { name: file.name, at: Date.now(), counts: counts ?? [], remarks };
      // The import is done, whatever has become of the session.
      await resume().catch(() => {});
      if (session.user) return;
      session.parting = [
        notice("notice", t("The import has replaced or deleted your account. Log in as a user of the file.")),
        outcomeView(lastImport),
      ];
    },
  };
}

export function definitionsPage() {
  const exporting = new Form(async (values) =>
    download("definitions.json", await fetchFile("GET", routeOf(values.exact("vhost")))),
  );
  const importing = new Form(askToImport);
  return page({
    title: t("Definitions"),
    isStill: true,
    load: async () => {},
    view: () => [
      heading(t("Definitions"), {
        below: t("Queues, exchanges, bindings, users and policies, in RabbitMQ’s format. Messages are not among them."),
      }),
      columns(
        card(
          t("Export"),
          padded(
            exporting.view(
              [
                extentField("export-vhost"),
                h("p.help", null, t("The whole broker’s file has password hashes and webhook secrets. Keep it safe.")),
              ],
              { action: t("Download") },
            ),
          ),
        ),
        card(
          t("Import"),
          padded(
            importing.view(
              [
                extentField("import-vhost"),
                field(t("File"), input("file", { type: "file", required: true }), {
                  help: t(
                    "It applies wholly or not at all. It deletes no object, except perhaps an unused guest account. Its policies can drop messages: you are then asked again, with their number.",
                  ),
                }),
              ],
              { action: t("Import"), outcome: lastImport && outcomeView(lastImport) },
            ),
          ),
        ),
      ),
    ],
  });
}
