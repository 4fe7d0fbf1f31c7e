// Adding a queue.

import { addPage } from "../../parts/add-page.js";
import { QUEUE_SECTIONS } from "../../parts/catalogue.js";
import { SettingsEditor } from "../../parts/settings.js";
import { checkbox, choice, field, fields } from "../../ui/controls.js";
import { t } from "../../ui/text.js";

export function addQueuePage() {
  const settings = new SettingsEditor(QUEUE_SECTIONS, "arguments");
  return addPage({
    route: "queues",
    listTitle: t("Queues"),
    title: t("Add a queue"),
    typeField: () =>
      field(t("Type"), choice([["", t("As the virtual host")], "classic", "quorum"], { name: "type" }), {
        term: "x-queue-type",
        help: t("It must match what clients declare. quorum stores every message, and allows 20 retries."),
      }),
    content: () => [
      fields(
        checkbox(t("Durable"), { name: "durable", checked: true }, t("It survives a restart.")),
        checkbox(t("Auto-delete"), { name: "auto_delete" }, t("It is deleted when its last consumer leaves.")),
      ),
      settings.view(),
    ],
    read: (values) => ({
      durable: values.has("durable"),
      auto_delete: values.has("auto_delete"),
      arguments: { "x-queue-type": values.text("type") || undefined, ...settings.read(values) },
    }),
  });
}
