// Pausing and resuming a queue, and having it forget a deduplication key.

import { get, post, Refusal } from "../../app/api.js";
import { definitionView } from "../../parts/settings.js";
import { field, input } from "../../ui/controls.js";
import { openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { notice, status } from "../../ui/layout.js";
import { t } from "../../ui/text.js";

/** The settings by which a paused queue still loses messages. */
const LOSING = ["message-ttl", "max-length", "max-length-bytes", "max-age"];

/** @param {Api.Queue} queue */
export const pausedMark = ({ paused }) => paused && status("warning", t("Paused"));

/** @param {Api.Named} queue */
async function losingSettings({ vhost, name }) {
  /** @type {Api.Setting[]} */
  const settings = await get(["queues", vhost, name, "settings"]);
  return settings.filter(({ key, value }) => LOSING.includes(key) && value != null);
}

/** @param {Api.Queue} queue */
export function askToPause({ vhost, name, stream }) {
  return prepareDialog(async () => {
    const losing = await losingSettings({ vhost, name });
    const wasShown = (/** @type {Api.Setting} */ now) =>
      losing.some((it) => it.key === now.key && it.value === now.value);
    return {
      title: t("Pause {name}?", { name }),
      vhost,
      action: t("Pause"),
      isDangerous: losing.length > 0,
      body: () => [
        h(
          "p",
          null,
          t(
            "It goes on taking messages, and delivers none until it is resumed, also after a restart. Consumers can still ack what they hold.",
          ),
        ),
        !stream && h("p", null, t("Messages with an expiration of their own go on expiring.")),
        losing.length > 0 &&
          notice(
            "warning",
            t("These still apply, so a long pause can cost messages. You can switch them off under Settings first."),
            definitionView(Object.fromEntries(losing.map(({ key, value }) => [key, value]))),
          ),
      ],
      async submit() {
        // A pause takes no precondition, so the check is made here.
        if (!(await losingSettings({ vhost, name })).every(wasShown)) {
          throw new Refusal(412, { error: "", reason: t("Someone has changed it meanwhile.") });
        }
        await post(["queues", vhost, name, "pause"]);
        return t("“{name}” is paused.", { name });
      },
    };
  });
}

/** @param {Api.Named} queue */
export function askToResume({ vhost, name }) {
  openDialog({
    title: t("Resume {name}?", { name }),
    vhost,
    action: t("Resume"),
    body: () => h("p", null, t("Its consumers get messages again at once.")),
    async submit() {
      await post(["queues", vhost, name, "resume"]);
      return t("“{name}” is resumed.", { name });
    },
  });
}

/** @param {Api.Named} queue */
export function askToForget({ vhost, name }) {
  openDialog({
    title: t("Have {name} forget a key", { name }),
    vhost,
    action: t("Forget"),
    body: () =>
      field(t("Deduplication key"), input("key", { required: true }), {
        help: t(
          "The message id, or the value of the deduplication header. The queue then takes a message with it again.",
        ),
      }),
    async submit(values) {
      const key = values.exact("key");
      await post(["queues", vhost, name, "forget"], { key });
      return t("The key “{key}” is forgotten.", { key });
    },
  });
}
