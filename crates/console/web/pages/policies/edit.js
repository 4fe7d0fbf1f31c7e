// Adding, changing and deleting a policy. Each shows its effect first.

import { go, href } from "../../app/address.js";
import { ask, get, put, refuseExisting, remove } from "../../app/api.js";
import { page } from "../../app/live.js";
import { vhostsToGovern } from "../../app/permissions.js";
import { EXCHANGE_SECTION, QUEUE_SECTIONS } from "../../parts/catalogue.js";
import { trail, vhostField } from "../../parts/links.js";
import { SettingsEditor } from "../../parts/settings.js";
import { button, choice, field, fields, input } from "../../ui/controls.js";
import { openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { Form } from "../../ui/form.js";
import { heading, padded } from "../../ui/layout.js";
import { wholeNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";
import { isHarmful, previewView } from "./preview.js";

/** @import { Route } from "./list.js" */

/** @type {[string, string][]} */
const TARGETS = [
  ["queues", t("Queues")],
  ["classic_queues", t("Classic queues")],
  ["quorum_queues", t("Quorum queues")],
  ["exchanges", t("Exchanges")],
  ["all", t("Queues and exchanges")],
];

/** @param {Route} route @param {Api.Policy} policy */
async function askToSave(route, policy) {
  const { vhost, name } = policy;
  /** @type {Api.PolicyPreview} */
  const preview = await ask([route, vhost, name, "preview"], policy);
  const reach = t(["It would govern {count} queue or exchange.", "It would govern {count} queues and exchanges."], {
    count: preview.reached_count,
  });
  openDialog({
    title: t("Save the policy {name}?", { name }),
    vhost,
    action: t("Save"),
    isWide: true,
    isDangerous: isHarmful(preview),
    body: () => [h("p", null, reach), previewView(vhost, preview)],
    async submit() {
      // The dialog has shown what is lost, so saving it is the confirmation.
      await put([route, vhost, name], policy, { force: preview.losing_count > 0 });
      go(href(["policies"]));
      return t("“{name}” is saved.", { name });
    },
  });
}

/** @param {Route} route @param {Api.Named} policy */
function askToDelete(route, { vhost, name }) {
  return prepareDialog(async () => {
    /** @type {Api.PolicyPreview} */
    const preview = await get([route, vhost, name, "preview-removal"]);
    const reach = t(["It governs {count} queue or exchange.", "It governs {count} queues and exchanges."], {
      count: preview.affected_count,
    });
    return {
      title: t("Delete the policy {name}?", { name }),
      vhost,
      action: t("Delete"),
      isWide: true,
      isDangerous: true,
      body: () => [h("p", null, reach), previewView(vhost, preview)],
      async submit() {
        await remove([route, vhost, name]);
        go(href(["policies"]));
        return t("“{name}” is deleted.", { name });
      },
    };
  });
}

/** @param {Route} route @param {Api.Policy} [old] */
function editor(route, old) {
  const sections = route === "policies" ? [...QUEUE_SECTIONS, { ...EXCHANGE_SECTION, isRare: true }] : QUEUE_SECTIONS;
  const settings = new SettingsEditor(sections, "policy", old?.definition);
  const form = new Form(async (values) => {
    const { vhost, name } = old ?? { vhost: values.exact("vhost"), name: values.text("name") };
    const priority = values.read("priority", (text) => wholeNumber(text || "0", t("Priority")));
    const policy = {
      vhost,
      name,
      priority,
      pattern: values.exact("pattern"),
      "apply-to": values.text("apply-to"),
      definition: settings.read(values),
    };
    if (!old) await refuseExisting([route, vhost, name]);
    await askToSave(route, policy);
  });
  const content = () => [
    fields(
      !old && [field(t("Name"), input("name", { required: true })), vhostField(vhostsToGovern())],
      field(t("Pattern"), input("pattern", { value: old?.pattern, required: !old }), {
        help: t("A regular expression for names, such as ^orders[.]"),
      }),
      field(t("Applies to"), choice(TARGETS, { name: "apply-to", value: old?.["apply-to"] ?? "queues" })),
      field(t("Priority"), input("priority", { value: String(old?.priority ?? 0) }), {
        help: t("Only the matching policy with the highest counts."),
      }),
    ),
    settings.view(),
  ];
  return () =>
    form.view(content(), { action: t("Preview"), others: h("a.button", { href: href(["policies"]) }, t("Cancel")) });
}

/** @param {Route} route @param {Api.Named} [named] */
export function policyPage(route, named) {
  const title = named?.name ?? (route === "policies" ? t("Add a policy") : t("Add an operator policy"));
  /** @type {ReturnType<typeof editor> | undefined} */
  let made;
  return page({
    title,
    isStill: true,
    load: async () => (made ??= editor(route, named && (await get([route, named.vhost, named.name])))),
    view: (formView) => [
      heading(title, {
        above: trail("policies", route === "policies" ? t("Policies") : t("Operator policies"), named?.vhost),
        actions: named && button(t("Delete"), () => askToDelete(route, named), { class: "danger" }),
      }),
      h("div.card.long", null, padded(formView())),
    ],
  });
}
