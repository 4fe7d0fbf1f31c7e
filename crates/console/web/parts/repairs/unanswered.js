// What is offered once the answer to a repair is lost: a way to find out, as a second try might do it all twice.

import { go, href } from "../../app/address.js";
import { h } from "../../ui/dom.js";
import { notice } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { queueHref } from "../links.js";
import { VERBS } from "./outcome.js";

/**
 * @param {import("./outcome.js").Verb} verb @param {import("./holder.js").Holder} holder
 * @returns {import("../../ui/dialog.js").Question}
 */
export function unanswered(verb, holder) {
  // An import is not listed under Repairs.
  const [action, address] =
    verb === "import" ? [t("Go to the queue"), queueHref(holder, "messages")] : [t("Go to Repairs"), href(["repairs"])];
  return {
    title: `${VERBS[verb]}: ${holder.name}`,
    vhost: holder.vhost,
    action,
    cancel: t("Close"),
    outlastsSession: true,
    body: () => [
      notice("warning", t("The answer was lost. The action may or may not have been carried out.")),
      h("p", null, t("Check what has happened before you try again, or it may be done twice.")),
    ],
    submit: async () => go(address),
  };
}
