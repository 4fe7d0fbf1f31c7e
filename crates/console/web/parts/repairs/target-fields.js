// The part of a form that says where messages are to go.

import { changing } from "../../app/screen.js";
import { choice, field, fields, input } from "../../ui/controls.js";
import { h, valueOf } from "../../ui/dom.js";
import { t } from "../../ui/text.js";
import { mayReachQueues, vhostsToSendTo } from "./holder.js";

/** @import { Values } from "../../ui/form.js" */

export class TargetFields {
  #vhost;
  #kinds;
  #kind;

  /** @param {string} vhost That of the messages. @param {string} [usual] Where they go without a target, if anywhere. */
  constructor(vhost, usual) {
    this.#vhost = vhost;
    /** @type {([string, string] | false)[]} */
    const kinds = [
      usual !== undefined && ["", usual],
      vhostsToSendTo().some(mayReachQueues) && ["queue", t("A queue")],
      ["exchange", t("An exchange")],
    ];
    this.#kinds = kinds.filter((kind) => kind !== false);
    this.#kind = this.#kinds[0][0];
  }

  /** @param {Values} values @returns {Api.Target | undefined} */
  read(values) {
    const [name, vhost] = [values.text("target"), values.exact("vhost")];
    const elsewhere = vhost && vhost !== this.#vhost ? { vhost } : {};
    if (this.#kind === "queue") return { queue: name, ...elsewhere };
    if (this.#kind === "exchange") {
      return { exchange: name, routing_key: values.exact("routing_key") || undefined, ...elsewhere };
    }
  }

  /** @param {import("../../ui/dom.js").Child} [more] Fields. */
  view(more) {
    const [kind, vhosts] = [this.#kind, vhostsToSendTo()];
    const onchange = changing((event) => (this.#kind = valueOf(event)));
    const value = vhosts.includes(this.#vhost) ? this.#vhost : vhosts[0];
    const content = fields(
      field(t("Send to"), choice(this.#kinds, { name: "kind", value: kind, onchange })),
      kind !== "" && field(kind === "queue" ? t("Queue") : t("Exchange"), input("target", { required: true })),
      kind === "exchange" && field(t("Routing key"), input("routing_key", { placeholder: t("Each keeps its own") })),
      kind !== "" &&
        vhosts.some((vhost) => vhost !== this.#vhost) &&
        field(t("Virtual host"), choice(vhosts, { name: "vhost", value })),
      more,
    );
    return h("div.group", { class: kind !== "" && "compact" }, content);
  }
}
