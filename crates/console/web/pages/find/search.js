// Looking for a text among the messages of one virtual host: in its ledgers, its queues and its delayed exchanges.

import { get, optional } from "../../app/api.js";
import { may } from "../../app/permissions.js";

/**
 * @typedef {Api.Message & { place: Api.Place, field: string }} Match `field` has the text; it is `ID` for the id.
 * @typedef {object} Result
 * @property {string} vhost
 * @property {Match[]} matches
 * @property {string} tracedId The text, or else the id of the one message that has the text elsewhere.
 * @property {Api.TraceEvent[]} events
 * @property {string[]} correlatedIds Of the messages that had the text as their correlation id, and have left a queue.
 * @property {string[]} unfinished Some of the queues and exchanges that were not read to their end.
 * @property {number} unfinishedCount
 */

export const ID = "message_id";

/** As the broker's search of queues has them. */
const [BUDGET_MS, MOST_FOUND] = [3000, 50];
const PAGE = { limit: 1000, truncate: 1024 };

/** @param {Api.Message} message @param {string} text */
function fieldWith({ message_id: id, properties: { message_id, correlation_id, headers = {} } }, text) {
  if (id === text || message_id === text) return ID;
  if (correlation_id === text) return "correlation_id";
  const isIt = (/** @type {unknown} */ value) =>
    value === text || (typeof value !== "boolean" && JSON.stringify(value) === text);
  const header = Object.keys(headers).find((name) => isIt(headers[name]));
  return header === undefined ? undefined : `headers.${header}`;
}

/** None for text that is no message id, or in a virtual host that the user only monitors. @param {string} vhost @param {string} id @returns {Promise<{ events: Api.TraceEvent[], correlated_ids: string[] }>} */
async function traceOf(vhost, id) {
  const trace = await optional(get(["trace", vhost, id]), [400, 401, 404]);
  return trace ?? { events: [], correlated_ids: [] };
}

/** The broker's search reads only queues. @param {string} vhost @param {string} text */
async function inDelayedExchanges(vhost, text) {
  /** @type {Api.Exchange[]} */
  const exchanges = await get(["exchanges", vhost], { columns: "name,messages_delayed", sort: "messages_delayed" });
  const deadline = performance.now() + BUDGET_MS;
  const [matches, unfinished] = [/** @type {Match[]} */ ([]), /** @type {string[]} */ ([])];
  for (const { name } of exchanges.filter((it) => it.messages_delayed && may("read", { vhost, name: it.name }))) {
    /** @type {string | null | undefined} */
    let after;
    while (after !== null && performance.now() < deadline && matches.length < MOST_FOUND) {
      /** @type {Api.MessagePage | undefined} */
      const page = await optional(get(["exchanges", vhost, name, "messages"], { ...PAGE, after }), [400, 401, 404]);
      if (!page) break;
      for (const message of page.messages) {
        const field = fieldWith(message, text);
        if (field) matches.push({ ...message, field, place: { kind: "exchange", name } });
      }
      after = page.next;
    }
    if (after !== null || matches.length > MOST_FOUND) unfinished.push(name);
  }
  return { matches: matches.slice(0, MOST_FOUND), unfinished };
}

/** @param {string} vhost @param {string} text @returns {Promise<Result>} */
export async function lookIn(vhost, text) {
  /** @type {Promise<Api.Search>} */
  const searching = get(["search", vhost], { text });
  const [{ events, correlated_ids: correlatedIds }, queued, delayed] = await Promise.all([
    traceOf(vhost, text),
    searching,
    inDelayedExchanges(vhost, text),
  ]);
  /** @type {Match[]} */
  const inQueues = queued.found.map((it) => ({
    ...it,
    field: fieldWith(it, text) ?? "headers",
    place: { kind: "queue", name: it.queue },
  }));
  const matches = [...inQueues, ...delayed.matches];
  const [id, ...others] = new Set([...matches.map(({ message_id }) => message_id), ...correlatedIds]);
  const tracedId = id && events.length + others.length === 0 ? id : text;
  return {
    vhost,
    matches,
    tracedId,
    events: tracedId === text ? events : (await traceOf(vhost, tracedId)).events,
    correlatedIds,
    unfinished: [...queued.unfinished, ...delayed.unfinished],
    unfinishedCount: queued.unfinished_count + delayed.unfinished.length,
  };
}
