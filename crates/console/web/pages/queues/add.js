// Adding a queue or a stream.

import { redraw } from "../../app/screen.js";
import { addPage } from "../../parts/add-page.js";
import { QUEUE_SECTIONS, STREAM_SECTIONS } from "../../parts/catalogue.js";
import { SettingsEditor } from "../../parts/settings.js";
import { checkbox, choice, field, fields } from "../../ui/controls.js";
import { t } from "../../ui/text.js";

export function addQueuePage() {
  const [ofQueue, ofStream] = [QUEUE_SECTIONS, STREAM_SECTIONS].map((it) => new SettingsEditor(it, "arguments"));
  let isStream = false;
  return addPage({
    route: "queues",
    listTitle: t("Queues"),
    title: t("Add a queue"),
    typeField: () =>
      field(t("Type"), choice([["", t("As the virtual host")], "classic", "quorum", "stream"], { name: "type" }), {
        term: "x-queue-type",
        help: isStream
          ? t("A log that any number of consumers can read again. Without a limit below, it keeps everything.")
          : t("It must match what clients declare. quorum stores every message, and allows 20 retries."),
      }),
    content: () =>
      isStream
        ? ofStream.view()
        : [
            fields(
              checkbox(t("Durable"), { name: "durable", checked: true }, t("It survives a restart.")),
              checkbox(t("Auto-delete"), { name: "auto_delete" }, t("It is deleted when its last consumer leaves.")),
            ),
            ofQueue.view(),
          ],
    onchange(values) {
      // An edited field also fires a change as it is removed, which is in the middle of a redraw.
      if (isStream === (values.text("type") === "stream")) return;
      isStream = !isStream;
      redraw();
    },
    read: (values) => ({
      durable: isStream || values.has("durable"),
      auto_delete: values.has("auto_delete"),
      arguments: { "x-queue-type": values.text("type") || undefined, ...(isStream ? ofStream : ofQueue).read(values) },
    }),
  });
}
