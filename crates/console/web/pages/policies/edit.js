// Adding, changing and deleting a policy. Each shows its effect first.

import { go, href } from "../../app/address.js";
import { ask, get, put, read, readIfAny, Refusal, remove } from "../../app/api.js";
import { page } from "../../app/live.js";
import { vhostsToGovern } from "../../app/permissions.js";
import { EXCHANGE_SECTION, FEDERATION_SECTION, QUEUE_SECTIONS, STREAM_POLICY_SECTION } from "../../parts/catalogue.js";
import { trail, vhostField } from "../../parts/links.js";
import { messageLimit } from "../../parts/message-limit.js";
import { definitionView, SettingsEditor } from "../../parts/settings.js";
import { missingTargetWarnings } from "../../parts/targets.js";
import { button, choice, field, fields, input } from "../../ui/controls.js";
import { askWithFigures, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { Form } from "../../ui/form.js";
import { heading, notice, padded } from "../../ui/layout.js";
import { Mistake } from "../../ui/mistake.js";
import { wholeNumber } from "../../ui/parse.js";
import { t } from "../../ui/text.js";
import { isHarmful, previewView } from "./preview.js";

/** @import { Route } from "./list.js" */

/** @type {[string, string][]} */
const TARGETS = [
  ["queues", t("Queues")],
  ["classic_queues", t("Classic queues")],
  ["quorum_queues", t("Quorum queues")],
  ["streams", t("Streams")],
  ["exchanges", t("Exchanges")],
  ["all", t("Queues and exchanges")],
];

/** Another policy may have changed since the preview, or a queue may have come. @param {Api.PolicyPreview} shown @param {Api.PolicyPreview} now */
function refuseMoreLosses(shown, now) {
  if (now.losing_count > shown.losing_count || now.expiring_count > shown.expiring_count) {
    throw new Refusal(412, { error: "", reason: t("It would now affect more queues or exchanges.") });
  }
}

/** @param {Api.Policy} opened What the form began with. @param {Api.Policy} [held] What the broker has now. */
function conflictWarning(opened, held) {
  if (!held) return notice("warning", t("Someone has deleted this policy since you opened it. Saving adds it again."));
  const { pattern, "apply-to": applyTo, priority, definition } = held;
  return (
    JSON.stringify(held) !== JSON.stringify(opened) &&
    notice(
      "warning",
      t("Someone has changed this policy since you opened it. Saving replaces these values:"),
      definitionView({ pattern, "apply-to": applyTo, priority, ...definition }),
    )
  );
}

/** @param {Route} route @param {Api.Policy} policy @param {Api.Policy} [old] */
function askToSave(route, policy, old) {
  const { vhost, name } = policy;
  return askWithFigures(async (refusal) => {
    const { value: held, unchanged } = await readIfAny([route, vhost, name]);
    if (held && !old) throw new Mistake(t("“{name}” exists already.", { name }), { fields: ["name"] });
    const conflict = old && conflictWarning(old, held);
    const warnings = await missingTargetWarnings(vhost, policy.definition);
    /** @type {Api.PolicyPreview} */
    const preview = await ask([route, vhost, name, "preview"], policy);
    const limit = messageLimit(preview.messages_at_risk, refusal);
    const reach = t(["It would govern {count} queue or exchange.", "It would govern {count} queues and exchanges."], {
      count: preview.reached_count,
    });
    return {
      title: t("Save the policy {name}?", { name }),
      vhost,
      action: t("Save"),
      isWide: true,
      isDangerous: isHarmful(preview) || Boolean(conflict),
      body: () => [conflict, warnings, h("p", null, reach), previewView(vhost, preview), limit.view],
      async submit(values) {
        refuseMoreLosses(preview, await ask([route, vhost, name, "preview"], policy));
        // The dialog has shown what is lost, so saving it is the confirmation.
        const query = { force: preview.losing_count > 0, ...limit.query(values) };
        await put([route, vhost, name], policy, { query, headers: unchanged });
        go(href(["policies"]));
        return t("“{name}” is saved.", { name });
      },
    };
  });
}

/** @param {Route} route @param {Api.Named} policy */
function askToDelete(route, { vhost, name }) {
  return prepareDialog(async (refusal) => {
    const { unchanged } = await read([route, vhost, name]);
    /** @type {Api.PolicyPreview} */
    const preview = await get([route, vhost, name, "preview-removal"]);
    const limit = messageLimit(preview.messages_at_risk, refusal);
    const reach = t(["It governs {count} queue or exchange.", "It governs {count} queues and exchanges."], {
      count: preview.affected_count,
    });
    return {
      title: t("Delete the policy {name}?", { name }),
      vhost,
      action: t("Delete"),
      isWide: true,
      isDangerous: true,
      body: () => [h("p", null, reach), previewView(vhost, preview), limit.view],
      async submit(values) {
        refuseMoreLosses(preview, await get([route, vhost, name, "preview-removal"]));
        await remove([route, vhost, name], { query: limit.query(values), headers: unchanged });
        go(href(["policies"]));
        return t("“{name}” is deleted.", { name });
      },
    };
  });
}

/** @param {Route} route @param {Api.Policy} [old] */
function editor(route, old) {
  const sections =
    route === "policies"
      ? [...QUEUE_SECTIONS, STREAM_POLICY_SECTION, { ...EXCHANGE_SECTION, isRare: true }, FEDERATION_SECTION]
      : QUEUE_SECTIONS;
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
    await askToSave(route, policy, old);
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
