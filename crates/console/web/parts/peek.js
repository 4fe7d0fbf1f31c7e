// Paging through the messages of a queue or a delayed exchange, which changes nothing.

import { current, hrefWith } from "../app/address.js";
import { get } from "../app/api.js";
import { h } from "../ui/dom.js";
import { t } from "../ui/text.js";
import { SHOWN_BYTES } from "./messages.js";

const PAGE_SIZE = 50;

/** @typedef {Api.MessagePage & { whole: (message: Api.Message) => Promise<Api.Message> }} Peeked */

/** @param {string[]} route Of the queue or exchange. @param {Api.State} [state] @returns {Promise<Peeked>} */
export async function peek(route, state) {
  const [{ after }, path] = [current().query, [...route, "messages"]];
  /** @type {Api.MessagePage} */
  const page = await get(path, { state, after, limit: PAGE_SIZE, truncate: SHOWN_BYTES });
  const whole = async (/** @type {Api.Message} */ message) => {
    const previous = page.messages[page.messages.indexOf(message) - 1]?.cursor ?? after;
    const [found] = (await get(path, { state, after: previous, limit: 1 })).messages;
    if (found?.cursor !== message.cursor) throw new Error(t("The queue has moved on. Refresh, and try again."));
    return found;
  };
  return { ...page, whole };
}

/** @param {Api.MessagePage} page */
export function peekPager({ next }) {
  const { after } = current().query;
  const step = (/** @type {string} */ label, /** @type {string | null} */ cursor) =>
    h("a.button", { key: label, href: hrefWith({ after: cursor }) }, label);
  return (
    (after || next) && h("div.pager", null, after && step(t("From the start"), null), next && step(t("Next"), next))
  );
}
