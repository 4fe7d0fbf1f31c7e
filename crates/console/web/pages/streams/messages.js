// Reading a stream from any offset or time. It refreshes only on request, so that rows hold still.

import { current, go, hrefWith } from "../../app/address.js";
import { get } from "../../app/api.js";
import { refresh } from "../../app/live.js";
import { MessageTable, SHOWN_BYTES } from "../../parts/messages.js";
import { button } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { dateAndTime, number } from "../../ui/format.js";
import { emptyState, faint, status, tabs } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { blamePlace, forBroker, placeField } from "./place.js";

/** @import { Tab } from "../../parts/tabbed.js" */

const PAGE_SIZE = 50;
const NEWEST = String(-PAGE_SIZE);

/** @param {string[]} route */
function askForPlace(route) {
  openDialog({
    title: t("Go to an offset or a time"),
    action: t("Show"),
    body: () => placeField(t("Start at"), ""),
    async submit(values) {
      const from = forBroker(values.text("from"));
      await get(route, { from, limit: 1, truncate: 0 }).catch(blamePlace);
      go(hrefWith({ from }));
    },
  });
}

/** @param {Api.StreamPage} page @param {number | null | undefined} first The stream's first offset. */
function pager({ messages, next_offset: next, has_more: hasMore }, first) {
  const start = messages[0]?.offset ?? next;
  const step = (/** @type {string} */ label, /** @type {number} */ from) =>
    h("a.button", { key: label, href: hrefWith({ from }) }, label);
  const earlier = first != null && start > first && step(t("Previous"), Math.max(first, start - PAGE_SIZE));
  return (earlier || hasMore) && h("div.pager", null, earlier, hasMore && step(t("Next"), next));
}

/** @param {Api.Named} stream @returns {Tab<Api.Queue>} */
export function streamMessagesTab({ vhost, name }) {
  const route = ["queues", vhost, name, "stream", "messages"];
  /** @type {MessageTable<Api.StreamMessage>} */
  const messages = new MessageTable();
  const whole = async (/** @type {Api.StreamMessage} */ { offset }) => {
    const [found] = (await get(route, { from: offset, limit: 1 })).messages;
    if (found?.offset !== offset) throw new Error(t("Retention has dropped this message."));
    return found;
  };
  return {
    isStill: true,
    async load(queue) {
      const { from = "first" } = current().query;
      /** @type {Api.StreamPage} */
      const page = await get(route, { from, limit: PAGE_SIZE, truncate: SHOWN_BYTES });
      const end = (/** @type {string} */ label, /** @type {string} */ place) => ({
        label,
        href: hrefWith({ from: place }),
        isOpen: from === place,
      });
      return () =>
        h(
          "div.card",
          null,
          h(
            "div.toolbar",
            null,
            tabs([end(t("From the start"), "first"), end(t("The newest"), NEWEST)], "segments", t("Start at")),
            button(t("Go to an offset or a time"), () => askForPlace(route)),
            h("span.count.aside", null, faint(t("Looking changes nothing."))),
            button(t("Refresh"), refresh),
          ),
          messages.view(page.messages, {
            vhost,
            key: (row) => String(row.offset),
            whole,
            before: [{ title: t("Offset"), look: "number", cell: (row) => number(row.offset) }],
            columns: [{ title: t("Arrived"), look: "number", cell: (row) => dateAndTime(row.published_at) }],
            after: [
              page.messages.some((row) => row.conversion_error) && {
                title: t("Shown as raw bytes"),
                cell: ({ conversion_error: cause }) => cause && status("warning", cause),
              },
            ],
            empty: emptyState(t("No messages here"), t("The stream has nothing from this place on.")),
          }),
          pager(page, queue.stream?.first_offset),
        );
    },
  };
}
