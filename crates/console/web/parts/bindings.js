// The bindings to or from a queue or an exchange: showing, adding and removing them.

import { get, post, remove } from "../app/api.js";
import { may } from "../app/permissions.js";
import { button, choice, field, group, input } from "../ui/controls.js";
import { openDialog, prepareDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { code, emptyState, faint } from "../ui/layout.js";
import { list, loadList } from "../ui/list.js";
import { TableEditor } from "../ui/table-editor.js";
import { t } from "../ui/text.js";
import { exchangeLink, placeLink } from "./links.js";
import { delaysAtRisk } from "./losses.js";
import { messageLimit } from "./message-limit.js";
import { definitionView } from "./settings.js";
import { dependentsWarning } from "./targets.js";

/**
 * @import { Refusal } from "../app/api.js"
 * @import { Question } from "../ui/dialog.js"
 * @import { Listing } from "../ui/list.js"
 * @typedef {"to" | "from"} Side
 */

/** @param {Pick<Api.Binding, "vhost" | "source" | "destination_type" | "destination">} binding */
function routeOf({ vhost, source, destination_type, destination }) {
  return ["bindings", vhost, "e", source, destination_type[0], destination];
}

/** @param {string} vhost @param {Api.Place} place @param {Side} side */
function askToBind(vhost, place, side) {
  const extras = new TableEditor("argument");
  /** @type {[string, string][]} */
  const kinds = [
    ["queue", t("Queue")],
    ["exchange", t("Exchange")],
  ];
  openDialog({
    title: side === "to" ? t("Add a binding to {name}", place) : t("Add a binding from {name}", place),
    action: t("Bind"),
    body: () => [
      side === "from" && field(t("Kind of destination"), choice(kinds, { name: "kind" })),
      field(
        side === "to" ? t("From the exchange") : t("Destination"),
        input("other", { required: true, autofocus: true }),
      ),
      field(t("Routing key"), input("routing_key"), {
        help: t("At a topic exchange, * stands for one word and # for any number."),
      }),
      group(t("Arguments"), extras.view(t("Add an argument"))),
    ],
    async submit(values) {
      const other = values.text("other");
      const ends =
        side === "to"
          ? { source: other, destination_type: place.kind, destination: place.name }
          : { source: place.name, destination_type: /** @type {Api.Kind} */ (values.text("kind")), destination: other };
      await post(routeOf({ vhost, ...ends }), {
        routing_key: values.exact("routing_key"),
        arguments: extras.read(values),
      });
      return t("The binding is added.");
    },
  });
}

/** @param {Api.Binding} binding @param {Refusal} [refusal] @returns {Promise<Question>} */
async function removalOf(binding, refusal) {
  const { vhost, source, destination, routing_key: key } = binding;
  const exchange = await get(["exchanges", vhost, source]);
  const dependents = await dependentsWarning(vhost, { kind: "exchange", name: source });
  const limit = messageLimit(exchange.messages_delayed ?? 0, refusal);
  return {
    title: t("Remove this binding?"),
    vhost,
    action: t("Unbind"),
    isDangerous: true,
    body: () => [
      h(
        "p",
        null,
        t("Messages to {source} that match “{key}” will no longer reach {destination}. Queued messages stay.", {
          source,
          destination,
          key,
        }),
      ),
      exchange.auto_delete && h("p", null, t("{source} is deleted with its last binding.", { source })),
      dependents,
      delaysAtRisk([exchange]),
      limit.view,
    ],
    async submit(values) {
      await remove([...routeOf(binding), binding.properties_key], { query: limit.query(values) });
      return t("The binding is removed.");
    },
  };
}

/** @param {string} vhost @param {Api.Place} place @param {Side} side @param {Listing<Api.Binding>} bindings @param {boolean} isExclusive */
function bindingsView(vhost, place, side, bindings, isExclusive) {
  const isFixed = isExclusive || (place.kind === "exchange" && place.name === "amq.default");
  const mayBind = !isFixed && may(side === "to" ? "write" : "read", { vhost, name: place.name });
  const mayUnbind = (/** @type {Api.Binding} */ { source, destination }) =>
    !isFixed && may("read", { vhost, name: source }) && may("write", { vhost, name: destination });
  const add = mayBind && button([icon("add"), t("Add a binding")], () => askToBind(vhost, place, side));
  return list(
    bindings,
    [
      side === "to"
        ? { title: t("From"), look: "name", cell: (row) => exchangeLink(vhost, row.source) }
        : {
            title: t("To"),
            look: "name",
            cell: (row) => [
              icon(row.destination_type),
              placeLink(vhost, { kind: row.destination_type, name: row.destination }),
            ],
          },
      { title: t("Routing key"), cell: (row) => row.routing_key && code(row.routing_key) },
      { title: t("Arguments"), cell: (row) => definitionView(row.arguments) },
      {
        title: t("Actions"),
        look: "control",
        cell: (row) =>
          row.source
            ? mayUnbind(row) && button(t("Unbind"), () => prepareDialog((refusal) => removalOf(row, refusal)))
            : faint(t("Built in")),
      },
    ],
    {
      key: (row) => JSON.stringify([...routeOf(row), row.properties_key]),
      empty: emptyState(
        t("No bindings"),
        t("A binding says which messages go from an exchange to a queue or to another exchange."),
      ),
      tools: add,
    },
  );
}

/** @param {string} vhost @param {Api.Place} place @param {Side} side */
export function bindingsTab(vhost, place, side) {
  const ending = place.kind === "queue" ? [] : [side === "to" ? "destination" : "source"];
  return {
    /** @param {Api.Features} subject */
    async load({ exclusive = false }) {
      const bindings = await loadList(
        [`${place.kind}s`, vhost, place.name, "bindings", ...ending],
        "source,routing_key",
      );
      return () => bindingsView(vhost, place, side, bindings, exclusive);
    },
  };
}
