// Adding an exchange.

import { redraw } from "../../app/screen.js";
import { addPage } from "../../parts/add-page.js";
import { EXCHANGE_SECTION } from "../../parts/catalogue.js";
import { SettingsEditor } from "../../parts/settings.js";
import { checkbox, choice, field, fields } from "../../ui/controls.js";
import { t } from "../../ui/text.js";

const DELAYED = "x-delayed-message";

/** @type {Record<string, string>} */
const TYPES = {
  direct: t("To the bindings whose key equals the message’s."),
  topic: t("To the bindings whose pattern matches the key."),
  fanout: t("To every binding."),
  headers: t("To the bindings whose arguments match the headers."),
  "x-consistent-hash": t("Each key to one binding. A binding’s key is its weight."),
  "x-modulus-hash": t("Each key to one binding. A new binding moves most keys."),
  "x-recent-history": t("To every binding. A new binding also gets the last 20 messages."),
  [DELAYED]: t("Holds a message for the time in its header x-delay."),
};

export function addExchangePage() {
  const settings = new SettingsEditor([EXCHANGE_SECTION], "arguments");
  let type = "direct";
  const routingTypes = Object.keys(TYPES).filter((other) => other !== DELAYED);
  return addPage({
    route: "exchanges",
    listTitle: t("Exchanges"),
    title: t("Add an exchange"),
    typeField: () => [
      field(t("Type"), choice(Object.keys(TYPES), { name: "type" }), { help: TYPES[type] }),
      type === DELAYED &&
        field(t("Then routes as"), choice(routingTypes, { name: "delayed-type" }), { term: "x-delayed-type" }),
    ],
    content: () => [
      fields(
        checkbox(t("Durable"), { name: "durable", checked: true }, t("It survives a restart.")),
        checkbox(t("Auto-delete"), { name: "auto_delete" }, t("It is deleted with its last binding.")),
        checkbox(t("Internal"), { name: "internal" }, t("Only other exchanges may send to it.")),
      ),
      settings.view(),
    ],
    onchange(values) {
      if (type === values.text("type")) return;
      type = values.text("type");
      redraw();
    },
    read: (values) => ({
      type: values.text("type"),
      ...Object.fromEntries(["durable", "auto_delete", "internal"].map((flag) => [flag, values.has(flag)])),
      arguments: { "x-delayed-type": values.text("delayed-type") || undefined, ...settings.read(values) },
    }),
  });
}
