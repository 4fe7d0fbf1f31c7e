// A page whose form adds a queue or an exchange, and then opens it.

import { go, href } from "../app/address.js";
import { ABSENT, put } from "../app/api.js";
import { page } from "../app/live.js";
import { vhostsToDeclareIn } from "../app/permissions.js";
import { field, fields, input } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { Form } from "../ui/form.js";
import { heading, notice, padded } from "../ui/layout.js";
import { t } from "../ui/text.js";
import { toast } from "../ui/toast.js";
import { trail, vhostField } from "./links.js";
import { missingTargetWarnings } from "./targets.js";

/**
 * @import { Child } from "../ui/dom.js"
 * @import { Values } from "../ui/form.js"
 */

/**
 * @param {object} parts
 * @param {"queues" | "exchanges"} parts.route
 * @param {string} parts.listTitle
 * @param {string} parts.title
 * @param {() => Child} parts.typeField
 * @param {() => Child} parts.content
 * @param {(values: Values) => { arguments: Api.Table }} parts.read
 * @param {(values: Values) => void} [parts.onchange]
 */
export function addPage({ route, listTitle, title, typeField, content, read, onchange }) {
  const form = new Form(async (values) => {
    const [name, declaration] = [values.text("name"), read(values)];
    const vhost = values.exact("vhost");
    const submit = async () => {
      await put([route, vhost, name], declaration, { headers: ABSENT });
      go(href([route, vhost, name]));
      toast(t("“{name}” is added.", { name }));
    };
    const settings = Object.entries(declaration.arguments).map(([key, value]) => [key.replace(/^x-/, ""), value]);
    const warnings = await missingTargetWarnings(vhost, Object.fromEntries(settings));
    if (warnings.length === 0) return submit();
    openDialog({
      title: t("Add {name} all the same?", { name }),
      vhost,
      action: t("Add"),
      body: () => warnings,
      submit,
    });
  });
  const mount = (/** @type {HTMLElement} */ element) => element.focus();
  const first = () =>
    fields(field(t("Name"), input("name", { required: true, mount })), vhostField(vhostsToDeclareIn()), typeField());
  const others = h("a.button", { href: href([route]) }, t("Cancel"));
  return page({
    title,
    isStill: true,
    load: async () => {},
    view: () => [
      heading(title, { above: trail(route, listTitle) }),
      vhostsToDeclareIn().length > 0
        ? h("div.card.long", null, padded(form.view([first(), content()], { action: t("Add"), others, onchange })))
        : notice("notice", t("You have the permission “Configure” in no virtual host.")),
    ],
  });
}
