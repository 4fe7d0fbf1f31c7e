// Virtual hosts: the list, and one.

import { go, href } from "../../app/address.js";
import { ABSENT, get, put, read, remove } from "../../app/api.js";
import { page } from "../../app/live.js";
import { depthChart, rateChart } from "../../parts/charts.js";
import { link, trail } from "../../parts/links.js";
import { messageLimit } from "../../parts/message-limit.js";
import { Range } from "../../ui/chart.js";
import { button, checkbox, choice, field, input } from "../../ui/controls.js";
import { prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { card, columns, emptyState, facts, heading, padded } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { Mistake } from "../../ui/mistake.js";
import { counts, rates } from "../../ui/table.js";
import { t } from "../../ui/text.js";
import { loadLimits } from "./limits.js";
import { loadPermissions } from "./permissions.js";

/** @param {string} queueType The one in force. @param {Record<string, string>} headers @param {Api.Vhost} [old] */
function vhostQuestion(queueType, headers, old) {
  return {
    title: old ? t("Change {name}", { name: old.name }) : t("Add a virtual host"),
    action: t("Save"),
    body: () => [
      !old && field(t("Name"), input("vhost", { required: true })),
      field(t("Description"), input("description", { value: old?.description })),
      field(t("Tags"), input("tags", { value: old?.tags.join(", ") }), { help: t("With commas between.") }),
      field(t("Default queue type"), choice(["classic", "quorum", "stream"], { name: "type", value: queueType })),
      checkbox(t("Protected from deletion"), { name: "protected", checked: old?.protected_from_deletion ?? false }),
    ],
    /** @param {import("../../ui/form.js").Values} values */
    async submit(values) {
      const name = old?.name ?? values.text("vhost");
      const body = {
        description: values.text("description"),
        tags: values.text("tags").replaceAll("，", ","),
        // Unless it is changed, it goes on following the broker's configuration.
        default_queue_type: values.text("type") === queueType ? undefined : values.text("type"),
        protected_from_deletion: values.has("protected"),
      };
      await put(["vhosts", name], body, { headers });
      go(href(["vhosts", name]));
      return t("“{name}” is saved.", { name });
    },
  };
}

function askToAdd() {
  return prepareDialog(async () => vhostQuestion((await get(["overview"])).default_queue_type, ABSENT));
}

/** @param {string} name */
function askToChange(name) {
  return prepareDialog(async () => {
    const { value, unchanged } = await read(["vhosts", name]);
    return vhostQuestion(value.default_queue_type, unchanged, value);
  });
}

/** @param {string} name */
function askToDelete(name) {
  return prepareDialog(async (refusal) => {
    /** @type {Api.Overview} */
    const { object_totals } = await get(["overview", name]);
    const { value, unchanged } = await read(["vhosts", name]);
    const { messages_in_all: count } = /** @type {Api.Vhost} */ (value);
    const limit = messageLimit(count, refusal);
    return {
      title: t(["Delete {name} and its {count} message?", "Delete {name} and its {count} messages?"], { name, count }),
      action: t("Delete"),
      isDangerous: true,
      body: () => [
        h(
          "p",
          null,
          t(
            "Everything in it goes: queues ({queues}), connections ({connections}), exchanges, policies and permissions. This cannot be undone.",
            object_totals,
          ),
        ),
        field(t("Type its name to confirm"), input("again", { required: true })),
        limit.view,
      ],
      async submit(values) {
        if (values.text("again") !== name.trim()) throw new Mistake(t("That is not its name."), { fields: ["again"] });
        await remove(["vhosts", name], { query: limit.query(values), headers: unchanged });
        go(href(["vhosts"]));
        return t("“{name}” is deleted.", { name });
      },
    };
  });
}

export function vhostsPage() {
  return page({
    title: t("Virtual hosts"),
    /** @returns {Promise<Api.Page<Api.Vhost>>} */
    load: () => loadList(["vhosts"], "description,tags"),
    view: (vhosts) => [
      heading(t("Virtual hosts"), {
        actions: button([icon("add"), t("Add a virtual host")], askToAdd, { class: "primary" }),
      }),
      list(
        vhosts,
        [
          { title: t("Name"), field: "name", look: "name", cell: ({ name }) => link(href(["vhosts", name]), name) },
          { title: t("Description"), cell: (row) => row.description },
          counts(t("Ready"), "messages_ready"),
          counts(t("Unacked"), "messages_unacknowledged"),
          rates(t("Published"), "publish"),
          rates(t("Acked"), "ack"),
        ],
        { key: ({ name }) => name, empty: emptyState(t("None yet"), t("Clients need a virtual host to connect to.")) },
      ),
    ],
  });
}

/** @param {Api.Vhost} vhost */
function details(vhost) {
  return facts([
    [t("Description"), vhost.description || undefined],
    [t("Tags"), vhost.tags.join(", ") || undefined],
    [t("Default queue type"), vhost.default_queue_type],
    [t("Protected from deletion"), vhost.protected_from_deletion ? t("Yes") : t("No")],
  ]);
}

/** @param {string} name */
export function vhostPage(name) {
  const range = new Range("totals");
  return page({
    title: name,
    load: () =>
      Promise.all([
        get(["vhosts", name], range.query),
        loadLimits("vhost-limits", name),
        loadPermissions({ vhost: name }),
      ]),
    view: ([vhost, limits, permissions]) => [
      heading(name, {
        above: trail("vhosts", t("Virtual hosts")),
        actions: [
          range.choice(),
          !vhost.protected_from_deletion && button(t("Delete"), () => askToDelete(name), { class: "danger" }),
        ],
      }),
      columns(depthChart(range, vhost), rateChart(range, vhost.message_stats)),
      columns(
        card(
          t("Details"),
          padded(details(vhost)),
          button(t("Change"), () => askToChange(name)),
        ),
        limits(),
      ),
      permissions(),
    ],
  });
}
