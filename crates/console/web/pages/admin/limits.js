// The limits of a user or a virtual host.

import { get, put, remove } from "../../app/api.js";
import { button, field, input } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { number } from "../../ui/format.js";
import { card, facts, faint, padded } from "../../ui/layout.js";
import { wholeNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";

const LIMITS = {
  "user-limits": { "max-connections": t("Connections"), "max-channels": t("Channels") },
  "vhost-limits": { "max-connections": t("Connections"), "max-queues": t("Queues") },
};

/** Gives their view. @param {keyof typeof LIMITS} route @param {string} name */
export async function loadLimits(route, name) {
  /** @type {{ value: Record<string, number> }[]} */
  const [{ value: held } = { value: {} }] = await get([route, name]);
  const limits = Object.entries(LIMITS[route]);
  const edit = () =>
    openDialog({
      title: t("Limits of {name}", { name }),
      action: t("Save"),
      body: () =>
        limits.map(([key, label]) =>
          field(label, input(key, { value: String(held[key] ?? ""), placeholder: t("No limit") }), { term: key }),
        ),
      async submit(values) {
        const wished = limits.map(([key, label]) => ({
          key,
          value: values.read(key, (text) => (text ? wholeNumber(text, label) : undefined)),
        }));
        for (const { key, value } of wished.filter(({ key, value }) => value !== held[key])) {
          await (value === undefined ? remove([route, name, key]) : put([route, name, key], { value }));
        }
        return t("The limits are saved.");
      },
    });
  const content = facts(
    limits.map(([key, label]) => [label, held[key] >= 0 ? number(held[key]) : faint(t("No limit"))]),
  );
  return () => card(t("Limits"), padded(content), button(t("Change"), edit));
}
