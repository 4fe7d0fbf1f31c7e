// One queue: its heading, and its tabs.

import { href } from "../../app/address.js";
import { get } from "../../app/api.js";
import { defaultExchange, lacks, may } from "../../app/permissions.js";
import { bindingsTab } from "../../parts/bindings.js";
import { queueHref, trail } from "../../parts/links.js";
import { Publisher } from "../../parts/publish.js";
import { askToImport } from "../../parts/repairs/files.js";
import { badges, deduplicates } from "../../parts/settings.js";
import { plainTab, tabbedPage } from "../../parts/tabbed.js";
import { UNDELIVERED } from "../../parts/undelivered.js";
import { Range } from "../../ui/chart.js";
import { button } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { heading } from "../../ui/layout.js";
import { t } from "../../ui/text.js";
import { streamMessagesTab } from "../streams/messages.js";
import { streamSummaryTab } from "../streams/summary.js";
import { askToForget, askToPause, askToResume, pausedMark } from "./control.js";
import { exclusiveUse } from "./exclusive.js";
import { getTab } from "./get.js";
import { messagesTab } from "./messages.js";
import { askToDelete, askToPurge } from "./removal.js";
import { settingsTab } from "./settings.js";
import { summaryTab } from "./summary.js";
import { undeliveredPage } from "./undelivered.js";

/** @import { Tab } from "../../parts/tabbed.js" */

/** The type is known only once the queue is loaded. @param {Tab<Api.Queue>} ofQueue @param {Tab<Api.Queue>} ofStream @returns {Tab<Api.Queue>} */
const byType = (ofQueue, ofStream) => ({
  ...ofQueue,
  load: (queue) => (queue.stream ? ofStream : ofQueue).load(queue),
});

/** @param {Api.Queue} queue */
function queueHeading(queue) {
  const { vhost, name } = queue;
  const mayConfigure = !queue.exclusive && may("configure", queue);
  return heading(name, {
    above: trail("queues", t("Queues"), vhost),
    beside: [pausedMark(queue), badges(queue)],
    below: queue.paused && t("It takes messages, and delivers none until it is resumed."),
    actions: [
      h("a.button", { href: href(["routing"], { vhost, queue: name }) }, t("See the routing")),
      mayConfigure &&
        (queue.paused
          ? button(t("Resume"), () => askToResume(queue), { class: "primary" })
          : button(t("Pause"), () => askToPause(queue))),
      mayConfigure && !queue.stream && deduplicates(queue) && button(t("Forget a key"), () => askToForget(queue)),
      !queue.exclusive &&
        !queue.stream &&
        may("read", queue) &&
        button(t("Purge"), () => askToPurge(queue), { class: "danger" }),
      mayConfigure && button(t("Delete"), () => askToDelete(queue), { class: "danger" }),
    ],
  });
}

/** @param {string} vhost @param {string} name */
export function queuePage(vhost, name, opened = "") {
  if (name === UNDELIVERED) return undeliveredPage(vhost);
  /** @type {Api.Place} */
  const place = { kind: "queue", name };
  const [range, publisher] = [new Range("object"), new Publisher(vhost, place)];
  const toReading = (/** @type {Api.Queue} */ queue) => exclusiveUse(queue) || lacks("read", queue);
  return tabbedPage({
    title: name,
    opened,
    hrefOf: (tab) => queueHref({ vhost, name }, tab),
    /** @returns {Promise<Api.Queue>} */
    load: () => get(["queues", vhost, name], opened ? {} : range.query),
    heading: queueHeading,
    entries: [
      { name: "", label: t("Summary"), make: () => byType(summaryTab(range), streamSummaryTab(range)) },
      {
        name: "messages",
        label: t("Messages"),
        make: () => byType(messagesTab({ vhost, name }), streamMessagesTab({ vhost, name })),
        obstacle: toReading,
      },
      {
        name: "publish",
        label: t("Publish"),
        make: () =>
          plainTab(({ exclusive }) =>
            publisher.view(!exclusive && button(t("Import…"), () => askToImport({ vhost, ...place }))),
          ),
        obstacle: () => lacks("write", defaultExchange(vhost)),
      },
      {
        name: "get",
        label: t("Get"),
        make: () => getTab({ vhost, name }),
        obstacle: (queue) =>
          queue.stream ? t("A stream’s messages cannot be taken out. Read them under “Messages”.") : toReading(queue),
      },
      { name: "bindings", label: t("Bindings"), make: () => bindingsTab(vhost, place, "to") },
      { name: "settings", label: t("Settings"), make: settingsTab },
    ],
  });
}
