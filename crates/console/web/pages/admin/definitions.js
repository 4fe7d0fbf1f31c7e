// Exporting and importing definitions.

import { request, send } from "../../app/api.js";
import { page } from "../../app/live.js";
import { resume, scope, session } from "../../app/session.js";
import { choice, field, input } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { download, h } from "../../ui/dom.js";
import { Form } from "../../ui/form.js";
import { card, columns, heading, notice, padded } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/** @import { Values } from "../../ui/form.js" */

/** @param {Values} values */
const routeOf = (values) => ["definitions", values.exact("vhost")].filter(Boolean);

/** @param {string} id */
function extentField(id) {
  return field(
    t("Virtual host"),
    choice([["", t("The whole broker")], ...session.vhosts], { id, name: "vhost", value: scope() ?? "" }),
  );
}

/** @param {string[]} remarks */
function importOutcome(remarks) {
  const points = h(
    "ul.points",
    null,
    remarks.map((remark) => h("li", null, remark)),
  );
  return remarks.length
    ? notice("warning", t("Imported, except for this:"), points)
    : notice("good", t("Everything is imported."));
}

export function definitionsPage() {
  /** @type {string[] | undefined} */
  let remarks;
  const exporting = new Form(async (values) =>
    download("definitions.json", await (await request("GET", routeOf(values))).blob()),
  );
  const importing = new Form(async (values) => {
    const file = values.file("file");
    remarks = undefined;
    openDialog({
      title: t("Import {name} into {target}?", {
        name: file.name,
        target: values.exact("vhost") || t("the whole broker"),
      }),
      action: t("Import"),
      isDangerous: true,
      body: () =>
        h(
          "p",
          null,
          t(
            "Users, permissions and policies of the same name are replaced. A policy that sets a limit or a TTL acts on queued messages at once.",
          ),
        ),
      async submit() {
        const outcome = await send("POST", routeOf(values), { body: file, query: { remarks: "true" } });
        remarks = outcome ? [...outcome.skipped, ...outcome.remarks] : [];
        await resume();
      },
    });
  });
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
                  help: t("It applies wholly or not at all, and deletes nothing."),
                }),
              ],
              { action: t("Import"), outcome: remarks && importOutcome(remarks) },
            ),
          ),
        ),
      ),
    ],
  });
}
