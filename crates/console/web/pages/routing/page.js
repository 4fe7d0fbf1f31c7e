// The routing of a virtual host, and trying a routing key on it.

import { adjust, current, exchangeName, hrefWith } from "../../app/address.js";
import { ask, get, Refusal } from "../../app/api.js";
import { page, refresh } from "../../app/live.js";
import { oneVhost, whichVhost } from "../../app/session.js";
import { declareLink, link } from "../../parts/links.js";
import { delaySentence, isLostAfterDelay, queueLinks } from "../../parts/route.js";
import { field, fields, input } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { Form } from "../../ui/form.js";
import { card, emptyState, heading, notice, padded } from "../../ui/layout.js";
import { json } from "../../ui/parse.js";
import { TableEditor } from "../../ui/table-editor.js";
import { t, tx } from "../../ui/text.js";
import { diagram, legend } from "./diagram.js";

/** @param {string} name As in an address. */
const ownName = (name) => (name === exchangeName("") ? "" : name);

/** @returns {Api.Table} */
function triedHeaders() {
  try {
    return { ...json(current().query.headers ?? "{}") };
  } catch {
    return {};
  }
}

/** @param {string} vhost @returns {Promise<Api.Route | Refusal | undefined>} */
async function loadTrial(vhost) {
  const { to, key = "" } = current().query;
  if (!to) return undefined;
  return ask(["exchanges", vhost, to, "route"], { routing_key: key, properties: { headers: triedHeaders() } }).catch(
    (error) => {
      if (error instanceof Refusal && error.status >= 400 && error.status < 500) return error;
      throw error;
    },
  );
}

/** @param {string} vhost @param {Api.Route | Refusal} trial */
function verdict(vhost, trial) {
  if (trial instanceof Refusal)
    return notice("critical", trial.status === 404 ? t("There is no such exchange.") : trial.message);
  const [isQueued, isDelayed] = [trial.queues.length > 0, trial.delayed_in.length > 0];
  const sentences = [
    trial.internal && t("This exchange is internal, so a publish to it is refused. Sent by another exchange:"),
    isQueued && tx("It would go to {places}.", { places: queueLinks(vhost, trial.queues) }),
    delaySentence(vhost, trial),
    !isQueued && !isDelayed && t("No queue would take it. Add a binding, or give the exchange an alternate."),
    trial.random && t("An exchange on the way chooses at random, so this is one way of several."),
  ];
  const arrives = (isQueued || isDelayed) && !isLostAfterDelay(trial) && !trial.internal;
  return notice(
    arrives ? "good" : "warning",
    sentences.map((sentence) => sentence && h("p", null, sentence)),
  );
}

/** @param {string} vhost @param {Api.RoutingMap} map @param {Api.Route | Refusal | undefined} trial */
function picture(vhost, map, trial) {
  const steps = trial && !(trial instanceof Refusal) ? [...trial.steps, ...trial.steps_after_delay] : undefined;
  /** @type {Api.Place[]} */
  const reached = steps
    ? [{ kind: "exchange", name: ownName(current().query.to ?? "") }, ...steps.map(({ to }) => to)]
    : [];
  if (map.nodes.length === 0) {
    return emptyState(
      t("Nothing to route yet"),
      t("Exchanges, queues and their bindings appear here."),
      declareLink("queues"),
    );
  }
  const advice = t("{count} more are left out. Open a queue or an exchange, and choose “See the routing”.", {
    count: map.nodes_left_out,
  });
  return [diagram(vhost, map, reached, steps ?? []), map.nodes_left_out > 0 && padded(notice("notice", advice))];
}

export function routingPage() {
  const headers = new TableEditor("header", triedHeaders());
  const form = new Form(async (values) => {
    const table = headers.read(values);
    const changes = {
      to: values.text("to"),
      key: values.exact("key"),
      headers: Object.keys(table).length > 0 && JSON.stringify(table),
    };
    if (hrefWith(changes) === location.hash) await refresh();
    else adjust(changes);
  });
  return page({
    title: t("Routing"),
    async load() {
      const [vhost, { exchange, queue }] = [oneVhost(), current().query];
      /** @type {Promise<Api.RoutingMap>} */
      const loading = get(["routing", vhost], { exchange: ownName(exchange), queue });
      const [map, trial] = await Promise.all([loading, loadTrial(vhost)]);
      return { vhost, map, trial, focus: ownName(exchange) || queue };
    },
    view({ vhost, map, trial, focus }) {
      const { to, key, exchange } = current().query;
      const exchanges = map.nodes
        .filter(({ kind }) => kind === "exchange")
        .map(({ name }) => h("option", { value: exchangeName(name) }));
      const content = [
        fields(
          field(t("Exchange"), input("to", { value: to ?? exchange, required: true, list: "exchanges" })),
          field(t("Routing key"), input("key", { value: key })),
        ),
        h("datalist", { id: "exchanges" }, exchanges),
        headers.view(t("Add a header")),
      ];
      const clear = trial && h("a.button", { href: hrefWith({ to: null, key: null, headers: null }) }, t("Clear"));
      const everything = link(hrefWith({ exchange: null, queue: null }), t("Show everything"));
      return [
        heading(t("Routing"), {
          below: [
            whichVhost(vhost),
            focus && [" ", tx("Only the paths through {name}. {everything}", { name: focus, everything })],
          ],
        }),
        card(
          t("Try a routing key"),
          h(
            "div.trial",
            null,
            form.view(content, {
              action: t("Try without publishing"),
              others: clear,
              outcome: trial && verdict(vhost, trial),
            }),
          ),
        ),
        card(t("Paths"), picture(vhost, map, trial), legend()),
      ];
    },
  });
}
