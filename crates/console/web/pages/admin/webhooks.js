// Webhooks: how each is doing, and adding, changing and deleting one. No secret is ever put on the page, and of a URL
// only its origin, since the rest may hold a password or a token.

import { ABSENT, get, optional, put, read, remove } from "../../app/api.js";
import { page } from "../../app/live.js";
import { scope } from "../../app/session.js";
import { namedKey, queueLink, vhostColumn, vhostField } from "../../parts/links.js";
import { liveStatus } from "../../parts/state.js";
import { button, field, input } from "../../ui/controls.js";
import { askWithFigures, openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { code, emptyState, heading, notice } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { Mistake } from "../../ui/mistake.js";
import { counts } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/**
 * @import { Question } from "../../ui/dialog.js"
 * @import { Tone } from "../../ui/layout.js"
 */

const ROUTE = ["parameters", "webhook"];
const WITHOUT_SECRET = "vhost,name,status,value.queue,value.url";

/** @param {Api.Named} webhook */
const routeOf = ({ vhost, name }) => [...ROUTE, vhost, name];

/** @param {string} url */
function origin(url) {
  if (!URL.canParse(url)) return "…";
  const { origin, href } = new URL(url);
  return href === `${origin}/` ? origin : `${origin}/…`;
}

/** @param {Api.Webhook["status"]} status @returns {[Tone, string, string?]} */
function health({ state, waiting: count }) {
  switch (state) {
    case "waiting_for_queue":
      return ["warning", t("Waiting for its queue"), t("The queue does not exist, or is in exclusive use.")];
    case "standing_by":
      return ["notice", t("Standing by"), t("Another consumer is the active one.")];
    case "paused":
      return ["warning", t("Paused"), t("Its server has asked for a pause.")];
    case "retrying":
      return [
        "warning",
        t("Retrying"),
        t(["{count} message waits for a retry.", "{count} messages wait for a retry."], { count }),
      ];
    case "running":
      return ["good", t("Running")];
  }
}

/** @param {Api.Webhook} webhook */
function healthView({ status }) {
  const [tone, text, why] = health(status);
  const error = status.last_error && t("Last error: {error}", { error: status.last_error });
  return [liveStatus(tone, text), [why, error].map((line) => line && h("p.help", null, line))];
}

/**
 * @typedef {{ value?: Api.Webhook, unchanged: Record<string, string> }} Seen The webhook as it was read, if there is one.
 * @param {Api.Named} webhook @param {Record<string, string>} changes Empty for what is kept. @param {Seen} seen
 * @returns {Promise<Question>}
 */
async function confirmation(webhook, changes, { value: old, unchanged }) {
  const { vhost, name } = webhook;
  const [queue, server] = [changes.queue || old?.value.queue || "", origin(changes.url || old?.value.url || "")];
  /** @type {Api.Queue | undefined} */
  const source = await optional(get(["queues", vhost, queue], { columns: "messages,type" }), [400, 404]);
  if (source?.type === "stream") {
    throw new Mistake(t("“{name}” is a stream, which has no webhooks.", { name: queue }), { fields: ["queue"] });
  }
  const count = source?.messages ?? 0;
  return {
    title: t("Post the messages of {queue} to {server}?", { queue, server }),
    vhost,
    action: t("Save and post"),
    isDangerous: !source || count > 0,
    outlastsSession: true,
    body: () => [
      source
        ? h(
            "p",
            null,
            t(
              [
                "It has {count} message now, and posting begins at once.",
                "It has {count} messages now, and posting begins at once.",
              ],
              { count },
            ),
          )
        : notice(
            "warning",
            t("There is no queue “{name}” in {vhost}.", { name: queue, vhost }),
            " ",
            t("Posting begins once it exists."),
          ),
      h("p", null, t("Each of its messages is posted, and leaves it once the server answers with success.")),
    ],
    async submit() {
      // A PUT replaces the whole value. The secret is read only now, and goes straight back.
      const held = old ? (await optional(get(routeOf(old))))?.value : {};
      if (!held) throw new Error(t("Someone has deleted it meanwhile."));
      const value = Object.fromEntries(Object.entries(changes).map(([key, text]) => [key, text || held[key]]));
      await put(routeOf(webhook), { value }, { headers: unchanged });
      return t("“{name}” is saved.", { name });
    },
  };
}

/** @param {Seen} seen @returns {Question} */
function webhookQuestion(seen) {
  const old = seen.value;
  const keeps = t("Leave it empty to keep the old one.");
  const secretHelp = t(
    "whsec_ and then the output of: openssl rand -base64 32. Your server needs it too; it is not shown again.",
  );
  /** @type {Question} */
  const question = {
    title: old ? t("Change {name}", { name: old.name }) : t("Add a webhook"),
    vhost: old?.vhost,
    action: t("Save"),
    outlastsSession: true,
    body: () => [
      !old && [field(t("Name"), input("name", { required: true })), vhostField()],
      field(t("Queue"), input("queue", { required: true, value: old?.value.queue }), {
        help: t("Each of its messages is posted, and leaves it once the server answers with success."),
      }),
      field("URL", input("url", { required: !old, placeholder: old ? origin(old.value.url) : "https://" }), {
        help: old && keeps,
      }),
      field(t("Secret"), input("secret", { type: "password", autocomplete: "new-password", required: !old }), {
        help: old ? keeps : secretHelp,
      }),
    ],
    async submit(values) {
      const webhook = old ?? { vhost: values.exact("vhost"), name: values.text("name") };
      const [queue, url, secret] = ["queue", "url", "secret"].map((key) => values.text(key));
      if (url && !(/^https?:\/\//i.test(url) && URL.canParse(url))) {
        throw new Mistake(t("This takes an address that begins with http:// or https://."), { fields: ["url"] });
      }
      // A queue that was left as it was must not undo another's change.
      const changes = { queue: queue === old?.value.queue ? "" : queue, url, secret };
      const prepare = async (/** @type {unknown} */ refusal) => {
        if (refusal) seen = await read(routeOf(webhook), { columns: WITHOUT_SECRET });
        return { ...(await confirmation(webhook, changes, seen)), earlier: { question, typed: values } };
      };
      if (old) await askWithFigures(prepare);
      else openDialog(await prepare(undefined));
    },
  };
  return question;
}

/** @param {Api.Named} webhook */
function askToChange(webhook) {
  return prepareDialog(async () => {
    return webhookQuestion(await read(routeOf(webhook), { columns: WITHOUT_SECRET }));
  });
}

/** @param {Api.Named} webhook */
function askToDelete(webhook) {
  const { vhost, name } = webhook;
  return prepareDialog(async () => {
    const { value: held, unchanged } = await read(routeOf(webhook), { columns: WITHOUT_SECRET });
    return {
      title: t("Delete the webhook {name}?", { name }),
      vhost,
      action: t("Delete"),
      isDangerous: true,
      body: () => h("p", null, t("The messages of {queue} are no longer posted, and stay in the queue.", held.value)),
      async submit() {
        await remove(routeOf(webhook), { headers: unchanged });
        return t("“{name}” is deleted.", { name });
      },
    };
  });
}

/** @returns {(import("../../ui/table.js").Column<Api.Webhook> | false)[]} */
const columns = () => [
  { title: t("Name"), field: "name", look: "name", cell: (row) => row.name },
  vhostColumn(),
  { title: t("Queue"), field: "value.queue", cell: (row) => queueLink(row.vhost, row.value.queue) },
  { title: t("Server"), cell: (row) => code(origin(row.value.url)) },
  { title: t("State"), field: "status.state", cell: healthView },
  counts(t("Succeeded"), "status.delivered"),
  counts(t("Failed"), "status.not_delivered"),
  {
    title: t("Actions"),
    look: "control",
    cell: (row) => [button(t("Change"), () => askToChange(row)), button(t("Delete"), () => askToDelete(row))],
  },
];

export function webhooksPage() {
  return page({
    title: t("Webhooks"),
    load: () => loadList([...ROUTE, scope() ?? ""].filter(Boolean), "value.queue", WITHOUT_SECRET),
    view: (webhooks) => [
      heading(t("Webhooks"), {
        actions: button([icon("add"), t("Add a webhook")], () => openDialog(webhookQuestion({ unchanged: ABSENT })), {
          class: "primary",
        }),
      }),
      list(webhooks, columns(), {
        key: namedKey,
        empty: emptyState(
          t("None yet"),
          t("A webhook posts each message of a queue to a URL, and retries if that fails."),
        ),
      }),
    ],
  });
}
