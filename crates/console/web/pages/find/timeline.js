// What has happened to one message, by the ledgers of its queues.

import { href } from "../../app/address.js";
import { seesClientsOf } from "../../app/permissions.js";
import { exchangeLink, link, queueLink } from "../../parts/links.js";
import { outcomeText } from "../../parts/outcomes.js";
import { queueLinks } from "../../parts/route.js";
import { h } from "../../ui/dom.js";
import { dateAndTime, duration } from "../../ui/format.js";
import { card, code, faint, joined } from "../../ui/layout.js";
import { t, tx } from "../../ui/text.js";

/**
 * @import { Child } from "../../ui/dom.js"
 * @import { Tone } from "../../ui/layout.js"
 */

const MOST_EVENTS = 500;

const CAUSES = new Map([
  ["requeued", t("the consumer gave it back")],
  ["timeout", t("its ack timeout passed")],
  ["channel_closed", t("the consumer’s channel closed")],
]);

const ARRIVALS = {
  dead_letter: t("Arrived as a dead letter"),
  replay: t("Arrived by a replay"),
  move: t("Arrived by a move"),
  copy: t("Arrived as an operator’s copy"),
  edit: t("Arrived after an edit"),
};

/** The ledger has a connection's name or address, so the link is to a search. @param {Partial<Api.TraceEvent>} event @param {string} vhost */
function recipient({ connection, consumer, user }, vhost) {
  const isListed = consumer && seesClientsOf(user);
  const client =
    isListed && connection ? link(href(["connections"], { name: connection, vhost }), connection) : connection;
  const parts = [
    client && tx("to {client}", { client }),
    consumer && t("consumer {tag}", { tag: consumer }),
    user && t("user {name}", { name: user }),
  ];
  return joined(parts.filter(Boolean), " · ");
}

/** @param {Api.TraceEvent} event @param {string} vhost @returns {[Tone, string, Child]} */
function describe({ event, attempt = 1, ...facts }, vhost) {
  switch (event) {
    case "published":
      if (facts.arrived_by) {
        return ["notice", ARRIVALS[facts.arrived_by], tx("from {place}", { place: code(facts.from ?? "") })];
      }
      return [
        "notice",
        facts.copy ? t("Published again by a consumer") : t("Published"),
        tx("to {exchange} with the key {key}", {
          exchange: exchangeLink(vhost, facts.exchange ?? ""),
          key: code(facts.routing_key || '""'),
        }),
      ];
    case "delivered":
      return ["notice", t("Delivered, attempt {attempt}", { attempt }), recipient(facts, vhost)];
    case "failed": {
      const nextTry =
        facts.retry_at &&
        t("next try after {time}", { time: duration(Date.parse(facts.retry_at) - Date.parse(facts.at)) });
      return [
        "warning",
        t("Attempt {attempt} failed", { attempt }),
        joined([CAUSES.get(facts.cause ?? ""), nextTry].filter(Boolean), " · "),
      ];
    }
    case "acked":
      return [
        "good",
        facts.replayed ? t("Replayed") : outcomeText(event),
        facts.late && t("The ack came after the timeout."),
      ];
    case "moved":
      return ["notice", t("Taken out by a move or an edit"), null];
    case "retried":
      return ["warning", outcomeText(event), t("The consumer’s copy takes its place.")];
    case "set_aside": {
      const place = facts.set_aside_in && tx("in {queue}", { queue: queueLink(vhost, facts.set_aside_in) });
      return [
        "critical",
        outcomeText(event),
        joined([place, facts.late && t("this corrects the ack before it")].filter(Boolean), " · "),
      ];
    }
    case "duplicate":
      return facts.body_differs
        ? ["warning", t("A duplicate with another body"), t("It was not queued.")]
        : ["notice", outcomeText(event), null];
    default:
      return [
        "critical",
        outcomeText(event),
        facts.dead_letter_queues &&
          tx("Its dead letter went to {places}.", { places: queueLinks(vhost, facts.dead_letter_queues) }),
      ];
  }
}

/** @param {string} vhost @param {Api.TraceEvent[]} events */
export function timeline(vhost, events) {
  const left = Math.max(0, events.length - MOST_EVENTS);
  const item = (/** @type {Api.TraceEvent} */ event, /** @type {number} */ index) => {
    const [tone, what, detail] = describe(event, vhost);
    const previous = events[left + index - 1];
    const gap = previous ? `+${duration(Date.parse(event.at) - Date.parse(previous.at))}` : "";
    return h(
      "li",
      { class: tone },
      h("div", null, h("strong", null, what), " · ", queueLink(vhost, event.queue), detail && h("p", null, detail)),
      h("time", { datetime: event.at }, dateAndTime(event.at), h("small", null, gap)),
    );
  };
  const note = left > 0 && faint(t("The last {count} of {total} events", { count: MOST_EVENTS, total: events.length }));
  return card(t("Timeline"), h("ol.timeline", null, events.slice(left).map(item)), note);
}
