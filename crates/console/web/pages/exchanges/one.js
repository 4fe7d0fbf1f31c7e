// One exchange.

import { go, href } from "../../app/address.js";
import { get, read, remove } from "../../app/api.js";
import { lacks, may } from "../../app/permissions.js";
import { bindingsTab } from "../../parts/bindings.js";
import { exchangeHref, link, trail } from "../../parts/links.js";
import { messageLimit } from "../../parts/message-limit.js";
import { Publisher } from "../../parts/publish.js";
import { badges, definitionView } from "../../parts/settings.js";
import { plainTab, tabbedPage } from "../../parts/tabbed.js";
import { dependentsWarning } from "../../parts/targets.js";
import { chart, flow, Range, RATE } from "../../ui/chart.js";
import { button } from "../../ui/controls.js";
import { prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { number, relative } from "../../ui/format.js";
import { card, code, columns, facts, heading, notice, padded } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t } from "../../ui/text.js";
import { delaysTab } from "./delays.js";

/** @param {Api.Named} exchange */
function askToDelete({ vhost, name }) {
  const route = ["exchanges", vhost, name];
  return prepareDialog(async (refusal) => {
    /** @type {Api.Page<Api.Binding>} */
    const bindings = await get([...route, "bindings", "source"], { page: 1, page_size: 1 });
    const dependents = await dependentsWarning(vhost, { kind: "exchange", name });
    const { value, unchanged } = await read(route);
    const { messages_delayed: count = 0 } = /** @type {Api.Exchange} */ (value);
    const limit = messageLimit(count, refusal);
    return {
      title: t(["Delete {name} and its {count} binding?", "Delete {name} and its {count} bindings?"], {
        name,
        count: bindings.total_count,
      }),
      vhost,
      action: t("Delete"),
      isDangerous: true,
      body: () => [
        h("p", null, t("Publishing to it will fail. Messages that are in queues stay.")),
        dependents,
        count > 0 &&
          notice(
            "warning",
            t(
              [
                "{count} delayed message will not be routed. It is kept as undelivered, unless it is only in memory.",
                "{count} delayed messages will not be routed. They are kept as undelivered, unless they are only in memory.",
              ],
              { count },
            ),
          ),
        limit.view,
      ],
      async submit(values) {
        await remove(route, { query: limit.query(values), headers: unchanged });
        go(href(["exchanges"]));
        return t("“{name}” is deleted.", { name });
      },
    };
  });
}

/** @param {Api.Named} named @param {Api.Exchange} exchange */
function unroutable({ vhost, name }, { unroutable: { latest } }) {
  const trial = (/** @type {string} */ key) => href(["routing"], { vhost, exchange: name, to: name, key });
  const content = table(
    [
      {
        title: t("Routing key"),
        look: "name",
        cell: (row) => link(trial(row.routing_key), code(row.routing_key || '""')),
      },
      { title: t("Time"), look: "number", cell: (row) => relative(row.at) },
    ],
    latest,
    { key: (row) => row.routing_key },
  );
  return latest.length > 0 && card(t("The latest that no queue took"), content);
}

/** @param {Api.Named} named @param {Api.Exchange} exchange @param {Range} range */
function summary(named, exchange, range) {
  const { message_stats: stats, messages_delayed: delayed } = exchange;
  const details = facts([
    [t("Type"), exchange.type],
    [t("Policy"), exchange.policy],
    [t("Arguments"), Object.keys(exchange.arguments).length > 0 && definitionView(exchange.arguments)],
    [t("Waiting"), delayed !== undefined && number(delayed)],
    [t("Unroutable"), number(exchange.unroutable.count)],
  ]);
  return [
    h("div.over", null, range.choice()),
    columns(
      chart(t("Message rates"), range, RATE, [
        flow(t("In"), stats.publish_in_details),
        flow(t("Out"), stats.publish_out_details),
      ]),
      card(t("Details"), padded(details)),
    ),
    unroutable(named, exchange),
  ];
}

/** @param {string} vhost @param {string} name */
export function exchangePage(vhost, name, opened = "") {
  /** @type {Api.Place} */
  const place = { kind: "exchange", name };
  const [named, range, publisher] = [{ vhost, name }, new Range("object"), new Publisher(vhost, place)];
  const actions = () => [
    h("a.button", { href: href(["routing"], { vhost, exchange: name }) }, t("See the routing")),
    !name.startsWith("amq.") &&
      may("configure", named) &&
      button(t("Delete"), () => askToDelete(named), { class: "danger" }),
  ];
  return tabbedPage({
    title: name,
    opened,
    hrefOf: (tab) => exchangeHref(named, tab),
    /** @returns {Promise<Api.Exchange>} */
    load: () => get(["exchanges", vhost, name], opened ? {} : range.query),
    heading: (exchange) =>
      heading(name, { above: trail("exchanges", t("Exchanges"), vhost), beside: badges(exchange), actions: actions() }),
    entries: [
      { name: "", label: t("Summary"), make: () => plainTab((exchange) => summary(named, exchange, range)) },
      {
        name: "messages",
        label: t("Messages"),
        make: () => delaysTab(named),
        isShown: (exchange) => exchange.messages_delayed !== undefined,
        obstacle: () => lacks("read", named),
      },
      {
        name: "publish",
        label: t("Publish"),
        make: () => plainTab(() => publisher.view()),
        obstacle: ({ internal }) => (internal ? t("Only other exchanges may send to it.") : lacks("write", named)),
      },
      { name: "bindings", label: t("Bindings"), make: () => bindingsTab(vhost, place, "from") },
      {
        name: "sources",
        label: t("Bound from"),
        make: () => bindingsTab(vhost, place, "to"),
        isShown: (exchange) => exchange.name !== "",
      },
    ],
  });
}
