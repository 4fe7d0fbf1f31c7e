// The form that publishes a message, and says where it went.

import { exchangeName } from "../app/address.js";
import { ask, post } from "../app/api.js";
import { refresh } from "../app/live.js";
import { has } from "../app/session.js";
import { checkbox, choice, field, fields, folded, group, input } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Form } from "../ui/form.js";
import { card, notice, padded } from "../ui/layout.js";
import { milliseconds, wholeNumber } from "../ui/parse.js";
import { TableEditor } from "../ui/table-editor.js";
import { t, tx } from "../ui/text.js";
import { queueLink } from "./links.js";
import { delaySentence, isLostAfterDelay, queueLinks } from "./route.js";
import { UNDELIVERED } from "./undelivered.js";

/**
 * @import { Child } from "../ui/dom.js"
 * @import { Values } from "../ui/form.js"
 * @typedef {{ name: string, label: string, help?: string, read?: (text: string, field: string) => unknown }} Property
 */

/** @type {Property[]} */
const USUAL = [
  {
    name: "message_id",
    label: t("Message id"),
    help: t("Timelines go by it. A queue that deduplicates drops a repeat."),
  },
  {
    name: "priority",
    label: t("Priority"),
    help: t("From 0 to 255. Counts in a queue with a maximum priority."),
    read: wholeNumber,
  },
  { name: "content_type", label: t("Content type") },
];

/** @type {Property[]} */
const RARE = [
  { name: "expiration", label: t("Expires after"), read: (text, field) => String(milliseconds(text, field)) },
  { name: "correlation_id", label: t("Correlation id") },
  { name: "reply_to", label: t("Reply to") },
  { name: "type", label: t("Type") },
  { name: "content_encoding", label: t("Content encoding") },
  { name: "timestamp", label: t("Timestamp"), help: t("In seconds since 1970."), read: wholeNumber },
  { name: "user_id", label: t("User id"), help: t("It must be your own name.") },
  { name: "app_id", label: t("Application id") },
  { name: "cluster_id", label: t("Cluster id") },
];

export const PROPERTIES = [...USUAL, ...RARE];

/** @type {[string, string][]} */
export const ENCODINGS = [
  ["string", t("Text")],
  ["base64", "Base64"],
];

/** @param {Property} property */
const propertyField = ({ name, label, help }) => field(label, input(name), { term: name, help });

/** @param {Api.Routing} routing @param {string} vhost @param {number} number @param {Api.Route} route */
function routedNotice({ duplicate, undelivered }, vhost, number, route) {
  const facts = { number, places: route.random ? t("a queue chosen at random") : queueLinks(vhost, route.queues) };
  if (!duplicate) {
    const delay = delaySentence(vhost, route);
    const now = route.queues.length
      ? tx("Message {number} was routed to {places}.", facts)
      : t("Message {number} was accepted.", { number });
    return notice(isLostAfterDelay(route) ? "warning" : "good", now, delay && [" ", delay]);
  }
  const queue = has("administrator") ? queueLink(vhost, UNDELIVERED) : UNDELIVERED;
  return notice(
    "warning",
    route.queues.length > 1
      ? tx("Message {number} is a duplicate: at least one of {places} has its key, and did not take it.", facts)
      : tx("Message {number} is a duplicate: {places} has its key, and did not take it.", facts),
    undelivered && [" ", tx("Its body differs from the first one’s, so it is kept in {queue}.", { queue })],
  );
}

export class Publisher {
  #vhost;
  #exchange;
  #queue;
  #headers = new TableEditor("header");
  #form = new Form((values) => this.#publish(values));
  #sent = 0;
  /** @type {Child} */
  #outcome;

  /** @param {string} vhost @param {Api.Place} target A queue is reached through the default exchange. */
  constructor(vhost, { kind, name }) {
    this.#vhost = vhost;
    this.#exchange = kind === "queue" ? exchangeName("") : name;
    this.#queue = kind === "queue" ? name : undefined;
  }

  /** @param {Values} values */
  #properties(values) {
    const given = PROPERTIES.filter(({ name }) => values.text(name));
    const headers = this.#headers.read(values);
    return {
      ...Object.fromEntries(
        given.map(({ name, label, read = (text) => text }) => [name, values.read(name, (text) => read(text, label))]),
      ),
      ...(Object.keys(headers).length > 0 && { headers }),
      delivery_mode: values.has("persistent") ? 2 : 1,
    };
  }

  /** @param {Values} values */
  async #publish(values) {
    const [vhost, route] = [this.#vhost, ["exchanges", this.#vhost, this.#exchange]];
    const address = { routing_key: this.#queue ?? values.exact("routing_key"), properties: this.#properties(values) };
    this.#outcome = undefined;
    /** @type {Api.Route} */
    const preview = await ask([...route, "route"], address);
    const body = { payload: values.exact("payload"), payload_encoding: values.text("payload_encoding") };
    /** @type {Api.Routing} */
    const routing = await post([...route, "publish"], { ...address, ...body });
    this.#outcome = routing.routed
      ? routedNotice(routing, vhost, ++this.#sent, preview)
      : notice("warning", t("No queue took the message. Check the routing key and the bindings."));
    await refresh();
  }

  /** @param {Child} [actions] */
  view(actions) {
    const content = [
      fields(
        this.#queue === undefined && field(t("Routing key"), input("routing_key"), { isWide: true }),
        field(t("Body"), h("textarea", { name: "payload", rows: 5, spellcheck: "false" }), { isWide: true }),
        USUAL.map(propertyField),
        field(t("The body is"), choice(ENCODINGS, { name: "payload_encoding" })),
      ),
      checkbox(t("Persistent"), { name: "persistent", checked: true }, t("It survives a restart, in a durable queue.")),
      group(t("Headers"), this.#headers.view(t("Add a header"))),
      folded(t("More properties"), fields(RARE.map(propertyField))),
    ];
    return card(
      t("Publish a message"),
      padded(this.#form.view(content, { action: t("Publish"), outcome: this.#outcome })),
      actions,
    );
  }
}
