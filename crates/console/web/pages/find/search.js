// Looking for a text among the messages of one virtual host: in its ledgers, its queues and its delayed exchanges.

import { get, optional } from "../../app/api.js";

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

/** None for text that is no message id, or in a virtual host that the user only monitors. @param {string} vhost @param {string} id @returns {Promise<{ events: Api.TraceEvent[], correlated_ids: string[] }>} */
async function traceOf(vhost, id) {
  const trace = await optional(get(["trace", vhost, id]), [400, 401, 404]);
  return trace ?? { events: [], correlated_ids: [] };
}

/** @param {Api.Search["found"][0]} found @returns {Match} */
function matchOf(found) {
  const { queue, delayed_in, matched, matched_header } = found;
  return {
    ...found,
    field: matched === "header" ? `headers.${matched_header}` : matched,
    place: queue === null ? { kind: "exchange", name: delayed_in ?? "" } : { kind: "queue", name: queue },
  };
}

/** @param {string} vhost @param {string} text @returns {Promise<Result>} */
export async function lookIn(vhost, text) {
  /** @type {Promise<Api.Search>} */
  const searching = get(["search", vhost], { text });
  const [{ events, correlated_ids: correlatedIds }, search] = await Promise.all([traceOf(vhost, text), searching]);
  const matches = search.found.map(matchOf);
  const [id, ...others] = new Set([...matches.map(({ message_id }) => message_id), ...correlatedIds]);
  const tracedId = id && events.length + others.length === 0 ? id : text;
  return {
    vhost,
    matches,
    tracedId,
    events: tracedId === text ? events : (await traceOf(vhost, tracedId)).events,
    correlatedIds,
    unfinished: search.unfinished,
    unfinishedCount: search.unfinished_count,
  };
}
