// Choosing the theme, the language and how often pages refresh.

import { choice, field } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { t } from "../ui/text.js";
import { prefer, preference } from "./preferences.js";

function edit() {
  const language = preference("language");
  /** @param {"theme" | "language" | "refresh"} name @param {string} label @param {[string, string][]} options */
  const setting = (name, label, options) => field(label, choice(options, { name, value: preference(name) }));
  /** @param {number} seconds @returns {[string, string]} */
  const every = (seconds) => [String(seconds), t(["Every second", "Every {count} seconds"], { count: seconds })];
  openDialog({
    title: t("Preferences"),
    action: t("Save"),
    body: () => [
      setting("theme", t("Theme"), [
        ["", t("As the system")],
        ["light", t("Light")],
        ["dark", t("Dark")],
      ]),
      setting("language", t("Language"), [
        ["", t("As the browser")],
        ["en", "English"],
        ["zh-CN", "简体中文"],
      ]),
      setting("refresh", t("Refresh"), [...[1, 5, 10, 30].map(every), ["0", t("Never")]]),
    ],
    async submit(values) {
      /** @type {const} */ (["theme", "language", "refresh"]).forEach((name) => prefer(name, values.text(name)));
      if (preference("language") !== language) location.reload();
    },
  });
}

export function preferencesButton() {
  return h("button", { type: "button", onclick: edit }, icon("sliders"), t("Preferences"));
}
