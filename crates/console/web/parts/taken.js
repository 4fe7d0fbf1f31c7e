// Messages that a get has removed from their queue. This tab may have the only copy, so they outlast the page and
// the session. They are kept in memory only, since a browser's storage would keep their bodies on disk.

import { changing } from "../app/screen.js";
import { session } from "../app/session.js";
import { button } from "../ui/controls.js";
import { download, h } from "../ui/dom.js";
import { notice } from "../ui/layout.js";
import { t, tx } from "../ui/text.js";
import { link, queueHref } from "./links.js";

/** @typedef {Api.Named & { at: number, messages: Api.Content[], isSaved: boolean }} Batch */

/** Newest first. @type {Batch[]} */
let batches = [];

/** @param {Batch} batch */
export function keep(batch) {
  batches.unshift(batch);
}

/** @param {Batch} batch */
export function discard(batch) {
  batches = batches.filter((other) => other !== batch);
}

/** @param {Api.Named} queue */
export const takenFrom = ({ vhost, name }) => batches.filter((it) => it.vhost === vhost && it.name === name);

export const hasUnsavedMessages = () => batches.some(({ isSaved }) => !isSaved);

/** Oldest first, in one file. @param {Batch[]} chosen Newest first. */
export function save(chosen) {
  const messages = chosen.toReversed().flatMap((batch) => batch.messages);
  download("messages.json", new Blob([JSON.stringify(messages, null, 2)]));
  chosen.forEach((batch) => (batch.isSaved = true));
}

export function unsavedNotice() {
  const byQueue = Map.groupBy(
    batches.filter(({ isSaved }) => !isSaved),
    (batch) => queueHref(batch, "get"),
  );
  const line = (/** @type {[string, Batch[]]} */ [address, own]) =>
    h(
      "p",
      { key: address },
      tx(
        [
          "This tab may have the only copy of {count} message that you took from {queue}.",
          "This tab may have the only copy of {count} messages that you took from {queue}.",
        ],
        {
          count: own.reduce((sum, { messages }) => sum + messages.length, 0),
          queue: session.user ? link(address, own[0].name) : own[0].name,
        },
      ),
      button(
        t("Save as a file"),
        changing(() => save(own)),
      ),
    );
  return byQueue.size > 0 && h("div", { key: "unsaved" }, notice("warning", [...byQueue].map(line)));
}
