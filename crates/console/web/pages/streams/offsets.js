// The offsets that a stream stores for its consumers, and moving or forgetting one.

import { get, put, remove } from "../../app/api.js";
import { may } from "../../app/permissions.js";
import { button } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { card, emptyState, faint } from "../../ui/layout.js";
import { counts, table } from "../../ui/table.js";
import { t } from "../../ui/text.js";
import { lagColumns } from "./lag.js";
import { blamePlace, forBroker, placeField } from "./place.js";

const MOST_SHOWN = 100;

/** @param {Api.Named} stream */
const route = ({ vhost, name }) => ["queues", vhost, name, "stream", "offsets"];

/** @param {Api.Named} stream @returns {Promise<Api.Page<Api.StoredOffset>>} */
export const loadOffsets = (stream) => get(route(stream), { page: 1, page_size: MOST_SHOWN });

/** @param {Api.Named} stream @param {Api.StoredOffset} stored */
function askToMove(stream, { name, next_offset }) {
  openDialog({
    title: t("Move the offset of {name}?", { name }),
    vhost: stream.vhost,
    action: t("Move"),
    isDangerous: true,
    body: () => [
      h("p", null, t("Moved back, its consumers get messages again. Moved forward, they never get those between.")),
      placeField(t("Go on at"), String(next_offset)),
    ],
    async submit(values) {
      const body = { next_offset: forBroker(values.text("from")) };
      const { next_offset: offset } = await put([...route(stream), name], body).catch(blamePlace);
      return t("“{name}” goes on at offset {offset}.", { name, offset });
    },
  });
}

/** @param {Api.Named} stream @param {Api.StoredOffset} stored */
function askToForget(stream, { name }) {
  openDialog({
    title: t("Forget the offset of {name}?", { name }),
    vhost: stream.vhost,
    action: t("Forget"),
    isDangerous: true,
    body: () => h("p", null, t("A consumer with this name then starts where it asks to, as a new one does.")),
    async submit() {
      await remove([...route(stream), name]);
      return t("The offset of “{name}” is forgotten.", { name });
    },
  });
}

/** @param {Api.Queue} queue @param {Api.Page<Api.StoredOffset>} offsets */
export function offsetsCard(queue, { items, total_count: total }) {
  const actions = (/** @type {Api.StoredOffset} */ row) =>
    row.consumers > 0
      ? faint(t("In use"))
      : [
          button(t("Move"), () => askToMove(queue, row), { "aria-label": `${t("Move")}: ${row.name}` }),
          button(t("Forget"), () => askToForget(queue, row), { "aria-label": `${t("Forget")}: ${row.name}` }),
        ];
  const content = table(
    [
      { title: t("Name"), look: "name", cell: (row) => row.name },
      counts(t("Consumers"), "consumers"),
      ...lagColumns(queue, items, (row) => row),
      may("read", queue) && { title: t("Actions"), look: "control", cell: actions },
    ],
    items,
    {
      key: (row) => row.name,
      empty: emptyState(t("No stored offsets"), t("A consumer with a name can store where it goes on.")),
    },
  );
  const note = total > items.length && faint(t("The first {shown} of {size}", { shown: items.length, size: total }));
  return card(t("Stored offsets"), content, note);
}
