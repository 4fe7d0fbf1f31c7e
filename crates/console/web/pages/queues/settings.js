// A queue's settings: each value in force with its source, and overriding one for this queue alone.

import { href } from "../../app/address.js";
import { ask, get, put, read } from "../../app/api.js";
import { lacks, vhostsToGovern } from "../../app/permissions.js";
import { has } from "../../app/session.js";
import { QUEUE_SECTIONS, STREAM_SECTIONS } from "../../parts/catalogue.js";
import { link } from "../../parts/links.js";
import { messageLimit } from "../../parts/message-limit.js";
import { hasRisks, risksView } from "../../parts/risks.js";
import { changesView, definitionView, readSetting, settingField, settingText } from "../../parts/settings.js";
import { missingTargetWarnings } from "../../parts/targets.js";
import { button } from "../../ui/controls.js";
import { askWithFigures, openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { card, faint, notice, padded } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t, tx } from "../../ui/text.js";
import { exclusiveUse } from "./exclusive.js";

/**
 * @import { Refusal } from "../../app/api.js"
 * @import { Question } from "../../ui/dialog.js"
 * @import { Setting } from "../../parts/catalogue.js"
 * @import { Tab } from "../../parts/tabbed.js"
 */

/** @param {Api.Queue} queue */
function obstacleToChanges(queue) {
  if (!has("policymaker")) return t("To change a setting you need the tag policymaker.");
  return exclusiveUse(queue) || lacks("configure", queue);
}

/** @param {Api.Queue} queue @param {Api.Source} source */
function sourceView({ vhost, policy, operator_policy }, source) {
  /** @param {string} route @param {string | null} name @param {boolean} mayOpen */
  const named = (route, name, mayOpen) => ({ name: mayOpen && name ? link(href([route, vhost, name]), name) : name });
  if (source === "policy") return tx("Policy {name}", named("policies", policy, vhostsToGovern().includes(vhost)));
  if (source === "operator_policy")
    return tx("Operator policy {name}", named("operator-policies", operator_policy, has("administrator")));
  return { override: t("Set on this page"), argument: t("Declared with the queue"), default: t("Default") }[source];
}

/** @param {Api.Queue} queue @param {Api.Setting} [held] */
function sourcesView(queue, held) {
  const beaten = (/** @type {Api.Setting["asked"][0]} */ { source, value }) =>
    source !== held?.source &&
    h("p.faint", null, sourceView(queue, source), ": ", h("s", null, settingText(held?.key ?? "", value)));
  return [held?.source && h("p", null, sourceView(queue, held.source)), held?.asked.map(beaten)];
}

/** A routing key is a target only together with its exchange. @param {Api.Named} queue @param {Api.Consequences["changes"]} changes */
async function targetWarnings({ vhost, name }, changes) {
  if (!changes.some(({ key }) => key.startsWith("dead-letter-"))) return [];
  /** @type {Api.Setting[]} */
  const settings = await get(["queues", vhost, name, "settings"]);
  const pairs = [...settings.map(({ key, value }) => [key, value]), ...changes.map(({ key, after }) => [key, after])];
  return missingTargetWarnings(vhost, Object.fromEntries(pairs));
}

/**
 * @param {Api.Named} queue @param {string} key @param {unknown} value Null switches it off, and undefined ends the override.
 * @param {Refusal} [refusal] @returns {Promise<Question>}
 */
async function question(queue, key, value, refusal) {
  const route = ["queues", queue.vhost, queue.name];
  // A request replaces all overrides, so it has the others too, and holds only while they are unchanged.
  const { value: held, unchanged } = await read(route, { columns: "overrides" });
  const overrides = { ...held.overrides, [key]: value };
  /** @type {Api.Consequences} */
  const preview = await ask([...route, "overrides", "preview"], overrides);
  const warnings = await targetWarnings(queue, preview.changes);
  const limit = messageLimit(preview.messages_at_risk, refusal);
  return {
    title: t("Apply this to {name}?", { name: queue.name }),
    vhost: queue.vhost,
    action: t("Apply"),
    isDangerous: hasRisks(preview),
    body: () => [changesView(preview.changes), risksView(queue.vhost, preview), warnings, limit.view],
    async submit(values) {
      await put([...route, "overrides"], overrides, { query: limit.query(values), headers: unchanged });
      return t("The setting is saved.");
    },
  };
}

/** @param {Api.Named} queue @param {Setting} setting @param {unknown} value */
function edit(queue, setting, value) {
  openDialog({
    title: t("Change a setting of {name}", { name: queue.name }),
    action: t("Preview"),
    body: () => [
      settingField(setting, value),
      h(
        "p.help",
        null,
        t("Left empty, it is off or has its default. Clients go on declaring the queue as they do now."),
      ),
    ],
    async submit(values) {
      const wished = readSetting(setting, values, value) ?? null;
      await askWithFigures((refusal) => question(queue, setting.key, wished, refusal));
    },
  });
}

/** @param {Api.Queue} queue @param {Map<string, Api.Setting>} held @param {string} title @param {Setting[]} settings */
function sectionView(queue, held, title, settings) {
  const valueOf = (/** @type {Setting} */ { key }) => held.get(key)?.value;
  const actions = (/** @type {Setting} */ setting) => [
    setting.key in (queue.overrides ?? {}) &&
      button(t("Reset"), () => prepareDialog((refusal) => question(queue, setting.key, undefined, refusal)), {
        key: "reset",
        "aria-label": `${t("Reset")}: ${setting.label}`,
      }),
    button(t("Change"), () => edit(queue, setting, valueOf(setting)), {
      "aria-label": `${t("Change")}: ${setting.label}`,
    }),
  ];
  const content = table(
    [
      { title: t("Setting"), cell: ({ label, help }) => [h("p", null, label), h("p.help", null, help)] },
      {
        title: t("Value"),
        cell: (row) => (valueOf(row) == null ? faint(t("off")) : h("strong", null, settingText(row.key, valueOf(row)))),
      },
      { title: t("Source"), cell: ({ key }) => sourcesView(queue, held.get(key)) },
      !obstacleToChanges(queue) && { title: t("Actions"), look: "control", cell: actions },
    ],
    settings,
    { key: ({ key }) => key },
  );
  return settings.length > 0 && card(title, h("div.settings", null, content));
}

/** @returns {Tab<Api.Queue>} */
export function settingsTab() {
  return {
    async load(queue) {
      /** @type {Api.Setting[]} */
      const settings = await get(["queues", queue.vhost, queue.name, "settings"]);
      const held = new Map(settings.map((setting) => [setting.key, setting]));
      const sections = queue.stream ? STREAM_SECTIONS : QUEUE_SECTIONS;
      return () => [
        obstacleToChanges(queue) && notice("notice", obstacleToChanges(queue)),
        sectionView(
          queue,
          held,
          t("In force"),
          sections.flatMap(({ settings }) => settings).filter(({ key }) => held.has(key)),
        ),
        !obstacleToChanges(queue) &&
          sections.map(({ title, settings }) =>
            sectionView(
              queue,
              held,
              title,
              settings.filter(({ key }) => !held.has(key)),
            ),
          ),
        card(t("Arguments as declared"), padded(definitionView(queue.arguments))),
      ];
    },
  };
}
