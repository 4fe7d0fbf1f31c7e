// The limits of a user or a virtual host.

import { ABSENT, get, put, read, remove } from "../../app/api.js";
import { button, field, input } from "../../ui/controls.js";
import { prepareDialog } from "../../ui/dialog.js";
import { number } from "../../ui/format.js";
import { card, facts, faint, padded } from "../../ui/layout.js";
import { wholeNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";

const LIMITS = {
  "user-limits": { "max-connections": t("Connections"), "max-channels": t("Channels") },
  "vhost-limits": { "max-connections": t("Connections"), "max-queues": t("Queues") },
};

/** @param {{ value: Record<string, number> }[]} found */
const limitsIn = (found) => found[0]?.value ?? {};

/** @param {keyof typeof LIMITS} route @param {string} name @returns {Promise<import("../../ui/dialog.js").Question>} */
async function question(route, name) {
  const { value: found, unchanged } = await read([route, name]);
  const [held, limits] = [limitsIn(found), Object.entries(LIMITS[route])];
  return {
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
      // Each limit is a request, and the first changes the version.
      let headers = found.length > 0 ? unchanged : ABSENT;
      for (const { key, value } of wished.filter(({ key, value }) => value !== held[key])) {
        const path = [route, name, key];
        await (value === undefined ? remove(path, { headers }) : put(path, { value }, { headers }));
        headers = {};
      }
      return t("The limits are saved.");
    },
  };
}

/** Gives their view. @param {keyof typeof LIMITS} route @param {string} name */
export async function loadLimits(route, name) {
  const [held, limits] = [limitsIn(await get([route, name])), Object.entries(LIMITS[route])];
  const edit = () => prepareDialog(() => question(route, name));
  const content = facts(
    limits.map(([key, label]) => [label, held[key] >= 0 ? number(held[key]) : faint(t("No limit"))]),
  );
  return () => card(t("Limits"), padded(content), button(t("Change"), edit));
}
