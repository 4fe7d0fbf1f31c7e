// Changing one message, and sending it again. Only what was changed is sent, so all else keeps its exact type.

import { ask, post } from "../../app/api.js";
import { choice, field, fields, folded, group, input } from "../../ui/controls.js";
import { openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { plain } from "../../ui/format.js";
import { code, facts, joined, notice } from "../../ui/layout.js";
import { Mistake } from "../../ui/mistake.js";
import { TableEditor } from "../../ui/table-editor.js";
import { t } from "../../ui/text.js";
import { bodyBytes } from "../body.js";
import { DEATH_HEADER } from "../messages.js";
import { ENCODINGS, PROPERTIES } from "../publish.js";
import { repairRoute } from "./holder.js";
import { affected, detailsView, earlyNotice, obstacles, summary, VERBS } from "./outcome.js";
import { TargetFields } from "./target-fields.js";

/**
 * @import { Question } from "../../ui/dialog.js"
 * @import { Child } from "../../ui/dom.js"
 * @import { Values } from "../../ui/form.js"
 * @import { Holder } from "./holder.js"
 */

/** A browser takes seconds to lay out megabytes. */
const MOST_EDITED_BYTES = 1024 * 1024;
/** How the API begins a value that is not text. Sent back, those words would be stored in place of the bytes. */
const BINARY_MARK = "Not UTF-8, base64 is: ";

/** A text area turns every line end into \n, so a body that mixes them is edited as Base64. @param {Api.Content} message */
function editable(message) {
  const { payload, payload_encoding: encoding } = message;
  if (encoding === "base64" || !payload.includes("\r")) return { text: payload, encoding, lineEnd: "\n" };
  if (!/\r(?!\n)|(?<!\r)\n/.test(payload)) return { text: payload.replaceAll("\r", ""), encoding, lineEnd: "\r\n" };
  const binary = Array.from(bodyBytes(message), (byte) => String.fromCharCode(byte)).join("");
  return { text: btoa(binary), encoding: "base64", lineEnd: "\n" };
}

/** @param {Values} values @param {ReturnType<typeof editable>} before */
function bodyChange(values, before) {
  const [text, encoding] = [values.exact("payload").replaceAll("\r\n", "\n"), values.text("payload_encoding")];
  if (text === before.text && encoding === before.encoding) return {};
  return { payload: encoding === "string" ? text.replaceAll("\n", before.lineEnd) : text, payload_encoding: encoding };
}

/** @param {unknown} value */
const asTyped = (value) => (value == null ? "" : plain(value).replace(/[\r\n]/g, ""));

/** Null removes one. @param {Values} values @param {Api.Table} before */
function propertyChanges(values, before) {
  const changed = PROPERTIES.filter(({ name }) => values.exact(name) !== asTyped(before[name]));
  return changed.map(({ name, label, read = (text) => text }) => [
    name,
    values.read(name, (text) => (text ? read(text, label) : null)),
  ]);
}

/** @param {Api.Table} before @param {Api.Table} after */
function headerChanges(before, after) {
  const removed = Object.keys(before).filter((name) => !Object.hasOwn(after, name));
  const changed = Object.entries(after).filter(([name, value]) => value !== before[name]);
  return [...changed, ...removed.map((name) => [name, null])];
}

/** @param {unknown[][]} changes Names and values. */
function refuseBinary(changes) {
  const value = changes.map(([, value]) => plain(value)).find((text) => text.includes(BINARY_MARK));
  if (!value) return;
  const advice = t("This value is binary, and cannot be renamed or changed here. Leave it, replace it or remove it.");
  throw new Mistake(advice, { value });
}

/** @param {Api.Content} message */
function isBrokenJson(message) {
  const { content_type: type, content_encoding: encoding } = message.properties;
  // A compressed body cannot be judged.
  if (!/[/+]json\s*(;|$)/i.test(String(type)) || !/^(utf-?8)?$/i.test(String(encoding ?? ""))) return false;
  try {
    JSON.parse(new TextDecoder().decode(bodyBytes(message)));
    return false;
  } catch {
    return true;
  }
}

/**
 * @param {Holder} holder @param {Api.Table} edit @param {string[]} changed @param {Child} remarks @param {() => void} onSent
 * @returns {Promise<Question>}
 */
async function confirmation(holder, edit, changed, remarks, onSent) {
  const route = repairRoute(holder, "edit");
  /** @type {Api.RepairOutcome} */
  const plan = await ask(route, { ...edit, dry_run: true });
  if (affected(plan) === 0) throw new Error(t("Nothing would be done: {reason}.", { reason: obstacles(plan) }));
  return {
    title: t("Send the edited message?"),
    vhost: holder.vhost,
    action: t("Send"),
    isDangerous: true,
    outlastsSession: true,
    body: () => [
      h("p", null, t("The original leaves {name} for good.", holder)),
      facts([[t("What changes"), changed.length ? joined(changed.map(code)) : t("nothing")]]),
      detailsView(plan),
      remarks,
    ],
    async submit() {
      /** @type {Api.RepairOutcome} */
      const outcome = await post(route, edit);
      if (affected(outcome) === 0) throw new Error(t("Nothing was done: {reason}.", { reason: obstacles(outcome) }));
      onSent();
      return summary("edit", outcome);
    },
  };
}

/** @param {Holder} holder @param {Api.Message} shown @param {(message: Api.Message) => Promise<Api.Message>} whole @param {() => void} onSent */
export function askToEdit(holder, shown, whole, onSent) {
  return prepareDialog(async () => {
    const isTooLarge = shown.payload_bytes > MOST_EDITED_BYTES;
    const isCut = bodyBytes(shown).length < shown.payload_bytes;
    const original = isCut && !isTooLarge ? await whole(shown) : shown;
    const body = isTooLarge ? undefined : editable(original);
    const { cursor, properties } = shown;
    const headers = Object.fromEntries(
      Object.entries(properties.headers ?? {}).filter(([name]) => !DEATH_HEADER.test(name)),
    );
    const editor = new TableEditor("header", headers);
    const target = new TargetFields(holder.vhost, t("Where it failed, or this queue"));
    /** @type {Question} */
    const question = {
      title: `${VERBS.edit}: ${shown.message_id ?? t("No id")}`,
      vhost: holder.vhost,
      action: t("Preview"),
      isWide: true,
      outlastsSession: true,
      body: () => [
        body
          ? fields(
              field(t("Body"), h("textarea", { name: "payload", rows: 8, spellcheck: "false", value: body.text }), {
                isWide: true,
              }),
              field(t("The body is"), choice(ENCODINGS, { name: "payload_encoding", value: body.encoding })),
            )
          : notice(
              "notice",
              t("This body is too large to edit here, and stays as it is. leveret edit can replace it."),
            ),
        group(t("Headers"), editor.view(t("Add a header"))),
        folded(
          t("Properties"),
          fields(
            PROPERTIES.map(({ name, label }) =>
              field(label, input(name, { value: asTyped(properties[name]) }), { term: name }),
            ),
          ),
        ),
        target.view(),
      ],
      async submit(values) {
        const payload = body ? bodyChange(values, body) : {};
        const [own, ofHeaders] = [propertyChanges(values, properties), headerChanges(headers, editor.read(values))];
        refuseBinary([...own, ...ofHeaders]);
        const changes = Object.fromEntries(
          ofHeaders.length ? [...own, ["headers", Object.fromEntries(ofHeaders)]] : own,
        );
        const changed = [
          ...("payload" in payload ? [t("Body")] : []),
          ...own.map(([name]) => String(name)),
          ...ofHeaders.map(([name]) => `headers.${name}`),
        ];
        const edited = /** @type {Api.Content} */ ({
          ...original,
          ...payload,
          properties: { ...properties, ...changes },
        });
        const remarks = [
          body &&
            ("payload" in payload || "content_type" in changes) &&
            isBrokenJson(edited) &&
            notice("warning", t("The body is not valid JSON, although its content type says so.")),
          shown.state === "waiting" && earlyNotice(1),
        ];
        const edit = { cursor, ...payload, properties: changes, to: target.read(values) };
        const next = await confirmation(holder, edit, changed, remarks, onSent);
        openDialog({ ...next, earlier: { question, typed: values } });
      },
    };
    return question;
  });
}
