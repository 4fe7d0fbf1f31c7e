// What needs attention, in plain words, each with a link to its remedy.

import { exchangeName, href } from "../app/address.js";
import { isStale } from "../app/live.js";
import { may } from "../app/permissions.js";
import { has, session, showsSeveralVhosts } from "../app/session.js";
import { h } from "../ui/dom.js";
import { bytes, duration, relative } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { code, faint, joined } from "../ui/layout.js";
import { t, tx } from "../ui/text.js";
import { succession, tolerance } from "./cluster.js";
import { connectionLink, exchangeHref, exchangeLink, findHref, namedKey, queueHref, queueLink } from "./links.js";

/**
 * @import { Child } from "../ui/dom.js"
 * @typedef {{ what: Child, why: Child, remedy: [label: string, address: string] | false }} Wording
 */

/** The broker gives a client's name only to those who may see its connection. @param {Pick<Api.Client, "connection" | "user_provided_name">} client */
const clientLink = ({ connection, user_provided_name: name }) =>
  connectionLink(connection, name, name ? session.user?.name : undefined);

/** @param {Api.StreamReader} reader @param {number} count With the others in the same trouble. */
function readerView({ name, connection, user_provided_name }, count) {
  const who = connection
    ? [clientLink({ connection, user_provided_name }), name && [" ", code(name)]]
    : tx("The stored offset {name}", { name: code(name ?? "") });
  return [who, count > 1 && [" ", t("(the worst of {count})", { count })]];
}

/** @param {Api.Named & Api.TroubledLink} finding */
const linkTarget = ({ link, vhost, name }) => (link === "queue" ? queueLink : exchangeLink)(vhost, name);

/** @param {Api.Finding} finding @returns {Wording} */
function wording(finding) {
  const { vhost, name } = finding;
  const queue = queueLink(vhost, name);
  /** @type {Wording["remedy"]} */
  const toQueue = [t("See the queue"), queueHref(finding)];
  /** @param {string} label @param {Api.State} state @param {string | null} [id] @returns {Wording["remedy"]} */
  const toMessages = (label, state, id) =>
    finding.exclusive || !may("read", finding)
      ? toQueue
      : [label, id ? findHref(vhost, id) : queueHref(finding, "messages", { state })];
  /** @type {Wording["remedy"]} */
  const toNode = has("monitoring") && [t("See the node"), href(["nodes", name])];
  /** @type {Wording["remedy"]} */
  const toSettings =
    has("policymaker") && may("configure", finding) && !finding.exclusive
      ? [t("Change its settings"), queueHref(finding, "settings")]
      : toQueue;
  /** @type {Wording["remedy"]} */
  const toLinks = [t("See the links"), href(["links"])];
  switch (finding.kind) {
    case "alarm":
      return finding.resource === "memory"
        ? {
            what: t("Memory is over its limit, and publishers are blocked"),
            remedy: toNode,
            why: t("Consumers go on. Drain the longest queues, or raise the limit."),
          }
        : {
            what: t("The disk is nearly full, and publishers are blocked"),
            remedy: toNode,
            why: t("Consumers go on. Drain the longest queues, or free some space."),
          };
    case "descriptors":
      return {
        what: t("File descriptors are running out"),
        remedy: [t("See the connections"), href(["connections"])],
        why: t("{used} of {limit} are in use. Look for a client that leaks connections.", {
          used: finding.used,
          limit: finding.limit,
        }),
      };
    case "revocation_list_expired":
      return {
        what: t("A revocation list has expired, and its clients are refused"),
        remedy: toNode,
        why: tx("Have its authority renew {list}.", { list: code(finding.list) }),
      };
    case "node_down":
      return {
        what: t("The node {name} is out of reach", { name }),
        remedy: toNode,
        why: [code(finding.cause), " ", tolerance(finding.spare_voters)],
      };
    case "leader_changed":
      return { what: t("The cluster has a new leader"), remedy: toNode, why: succession(name, finding) };
    case "unroutable": {
      const keys = [...new Set(finding.routing_keys)];
      const facts = {
        count: finding.count,
        when: relative(finding.latest_at),
        keys: keys.length
          ? joined(
              keys.map((key) => code(key || '""')),
              " ",
            )
          : t("hidden"),
      };
      return {
        what: tx("Publishes to {exchange} reach no queue", { exchange: exchangeLink(vhost, name) }),
        why: [
          tx("{count} so far, the last {when}. Routing keys: {keys}", facts),
          h("br"),
          t(
            "Persistent ones are kept as undelivered, unless the publisher was told or the exchange is set to drop them.",
          ),
        ],
        remedy: [
          t("Try the key"),
          href(["routing"], { vhost, exchange: exchangeName(name), to: exchangeName(name), key: keys[0] ?? "" }),
        ],
      };
    }
    case "full":
      return {
        what: tx("{queue} is full, and refuses publishes", { queue }),
        remedy: toSettings,
        why: t(
          [
            "It holds {count} message. Add consumers, or raise its limit.",
            "It holds {count} messages. Add consumers, or raise its limit.",
          ],
          { count: finding.messages },
        ),
      };
    case "dead_letters_dropped":
      return {
        what: tx("Dead letters of {queue} are being lost", { queue }),
        remedy: [t("See the routing"), href(["routing"], { vhost, queue: name })],
        why: t(
          "{count} found no queue in the last ten minutes, and were not kept: they were transient, or their exchange is set to drop them. Bind a queue to its dead-letter exchange.",
          {
            count: finding.count,
          },
        ),
      };
    case "link_down": {
      const { upstream, down_ms: ms } = finding;
      return {
        what: upstream
          ? tx("The link from {upstream} to {target} is down", { upstream, target: linkTarget(finding) })
          : t("The shovel {name} is down", { name }),
        remedy: toLinks,
        why: [
          code(finding.reason),
          " ",
          t("Its messages have waited at the source for {time}.", { time: duration(ms) }),
        ],
      };
    }
    case "link_blocked": {
      const { upstream, messages: count } = finding;
      return {
        what: upstream
          ? tx("The link from {upstream} to {target} is blocked", { upstream, target: linkTarget(finding) })
          : t("The shovel {name} is blocked", { name }),
        remedy: toLinks,
        why: [
          code(finding.reason),
          " ",
          t(["{count} message is held up.", "{count} messages are held up."], { count }),
        ],
      };
    }
    case "downstream_away":
      return {
        what: finding.arrived
          ? tx("{queue} is growing, and its downstream is away", { queue })
          : tx("{queue} has messages, and its downstream is away", { queue }),
        remedy: toQueue,
        why: t(
          "Federation keeps {count} here for another broker. Bring back its link, or delete this queue if that broker is gone for good.",
          { count: finding.ready },
        ),
      };
    case "paused":
      return {
        what: tx("{queue} is paused", { queue }),
        remedy: toQueue,
        why: t(["{count} message waits until it is resumed.", "{count} messages wait until it is resumed."], {
          count: finding.messages,
        }),
      };
    case "held_by_migration":
      return {
        what: tx("A migration holds back new messages of {queue}", { queue }),
        remedy: toQueue,
        why: t(
          "{count} wait until the older messages have come from RabbitMQ. If leveret migrate has stopped, run it again, or end it with --abandon.",
          { count: finding.messages },
        ),
      };
    case "no_consumer": {
      const facts = { count: finding.ready, arrived: finding.arrived };
      return finding.arrived
        ? {
            what: tx("{queue} is growing, and has no consumer", { queue }),
            remedy: toMessages(t("See what waits"), "ready"),
            why: t("{count} ready; {arrived} arrived in the last ten minutes. Start its consumer.", facts),
          }
        : {
            what: tx("{queue} has messages, but no consumer", { queue }),
            remedy: toMessages(t("See what waits"), "ready"),
            why: t("{count} ready, and nothing new has arrived.", facts),
          };
    }
    case "prefetch_full": {
      const facts = {
        client: clientLink(finding.client),
        held: finding.held,
        ready: finding.ready,
        time: duration(finding.stalled_ms),
      };
      return {
        what: tx(
          [
            "The consumer of {queue} is at its prefetch limit",
            "{count} consumers of {queue} are at their prefetch limit",
          ],
          { queue, count: finding.consumers },
        ),
        why: tx(
          "Nothing was delivered for {time}, with {held} held and {ready} ready. {client} is stuck or forgets to ack.",
          facts,
        ),
        remedy: toMessages(t("See what is held"), "unacked"),
      };
    }
    case "not_acking":
      return {
        what: tx(["A consumer of {queue} has stopped acking", "{count} consumers of {queue} have stopped acking"], {
          queue,
          count: finding.clients,
        }),
        why: tx(
          "Unacked: {held}. {client} has held one for {time}. It is stuck, forgets to ack, or should renew its lease.",
          {
            held: finding.held,
            client: clientLink(finding.client),
            time: duration(finding.held_ms),
          },
        ),
        remedy: toMessages(t("See what is held"), "unacked"),
      };
    case "near_timeout":
      return {
        what: tx(
          [
            "A delivery from {queue} is near its ack timeout",
            "{count} deliveries from {queue} are near their ack timeout",
          ],
          { queue, count: finding.count },
        ),
        why: tx("{client} has {time} left. It should ack or renew its lease, or the timeout is too short.", {
          client: clientLink(finding.client),
          time: duration(finding.time_left_ms),
        }),
        remedy: toMessages(t("See what is held"), "unacked"),
      };
    case "failing": {
      const { message_id: id, failures: count } = finding;
      return {
        what: tx("A message keeps failing in {queue}", { queue }),
        why: id
          ? tx("{id} has failed {count} times.", { id: code(id), count })
          : t("It has failed {count} times.", { count }),
        remedy: toMessages(t("See the message"), finding.state, id),
      };
    }
    case "redelivering":
      return {
        what: tx("Messages keep coming back to {queue}", { queue }),
        remedy: toSettings,
        why: t("{count} redeliveries in the last minute. Retry delays would end the loop.", { count: finding.count }),
      };
    case "blocked_group": {
      const { group, client, blocked, message_id: id } = finding;
      return {
        what: group
          ? tx("The group {group} is blocked in {queue}", { queue, group: code(group) })
          : tx("A group is blocked in {queue}", { queue }),
        why: [
          client
            ? tx("{client} holds its first message.", { client: clientLink(client) })
            : t("Its first message waits for a retry."),
          " ",
          t(["{count} message is held up.", "{count} messages are held up."], { count: blocked }),
        ],
        remedy: toMessages(t("See the message"), client ? "unacked" : "waiting", id),
      };
    }
    case "falling_behind": {
      const { arrived, settled, ready } = finding;
      return {
        what: tx("The consumers of {queue} are falling behind", { queue }),
        remedy: [t("See its consumers"), queueHref(finding)],
        why: t(
          "In the last minute {arrived} arrived and {settled} were done, which leaves {ready} ready. Add consumers.",
          { arrived, settled, ready },
        ),
      };
    }
    case "near_retention":
      return {
        what: tx("Retention is about to overtake a reader of {queue}", { queue }),
        remedy: [t("See its consumers"), queueHref(finding)],
        why: tx("{reader} has {lag} to read, and about {time} left. Start or speed up its consumer, or keep more.", {
          reader: readerView(finding.reader, finding.readers),
          lag: finding.lag,
          time: duration(finding.time_left_ms),
        }),
      };
    case "overtaken":
      return {
        what: tx("Retention has overtaken a reader of {queue}", { queue }),
        remedy: [t("See its consumers"), queueHref(finding)],
        why: tx(
          [
            "{reader} has missed {count} message, and goes on with the oldest that is left.",
            "{reader} has missed {count} messages, and goes on with the oldest that is left.",
          ],
          { reader: readerView(finding.reader, finding.readers), count: finding.missed },
        ),
      };
    case "dead_letters":
      return {
        what: finding.arrived
          ? tx(["A new dead letter in {queue}", "{count} new dead letters in {queue}"], {
              queue,
              count: finding.arrived,
            })
          : tx("Dead letters wait in {queue}", { queue }),
        why: t("It holds {count} in all. Fix the cause, then replay them.", { count: finding.ready }),
        remedy: toMessages(t("See why they died"), "ready"),
      };
    case "undelivered":
      return {
        what: t(["{count} message could not be delivered", "{count} messages could not be delivered"], {
          count: finding.messages,
        }),
        why: [
          tx("{queue} keeps them ({size}). Fix the cause, then replay them.", { queue, size: bytes(finding.bytes) }),
          finding.dropped > 0 && [
            " ",
            t(
              [
                "{count} more was dropped from there, for its age or for room.",
                "{count} more were dropped from there, for their age or for room.",
              ],
              { count: finding.dropped },
            ),
          ],
        ],
        remedy: [t("See the reasons"), queueHref(finding)],
      };
    case "missing_ids": {
      const { without_key: keyless, without_id: nameless } = finding;
      const sentences = [
        keyless > 0 && t("{count} in the last ten minutes could not be deduplicated.", { count: keyless }),
        nameless > 0 && t("{count} in the last ten minutes got no history in the ledger.", { count: nameless }),
        t("Give each a message id, or name the header that holds its id."),
      ];
      return {
        what: tx("Messages reach {queue} without an id", { queue }),
        why: joined(sentences.filter(Boolean), " "),
        remedy: toSettings,
      };
    }
    case "misspelt_argument": {
      const isQueue = finding.of === "queue";
      return {
        what: tx("An argument of {name} has no effect", { name: isQueue ? queue : exchangeLink(vhost, name) }),
        why: tx("{argument} looks like a misspelling of {suggestion}.", {
          argument: code(finding.argument),
          suggestion: code(finding.suggestion),
        }),
        remedy: isQueue ? toSettings : [t("See the exchange"), exchangeHref(finding)],
      };
    }
  }
}

/** One queue or exchange can have several misspelt arguments, and several links. @param {Api.Finding} finding */
function findingKey(finding) {
  const argument = finding.kind === "misspelt_argument" ? `${finding.of} ${finding.argument}` : "";
  return `${finding.kind} ${namedKey(finding)} ${argument} ${"id" in finding ? finding.id : ""}`;
}

const SEVERITIES = { critical: t("Critical"), warning: t("Warning"), notice: t("Notice") };

/** @param {Api.Finding[]} findings */
export function findingsView(findings) {
  const item = (/** @type {Api.Finding} */ finding) => {
    const { what, why, remedy } = wording(finding);
    const place = showsSeveralVhosts() && finding.vhost && finding.vhost !== "/" && faint(` · ${finding.vhost}`);
    return h(
      "li",
      { key: findingKey(finding), class: finding.severity },
      h("span", { role: "img", "aria-label": SEVERITIES[finding.severity] }, icon(finding.severity)),
      h("div", null, h("p.what", null, what, place), h("p.why", null, why)),
      remedy && h("a.button", { href: remedy[1] }, remedy[0], icon("next")),
    );
  };
  return h("ul.findings", null, findings.map(item));
}

export function allIsWell() {
  return isStale()
    ? h("p.padded", null, t("It is not known whether anything needs attention."))
    : h("p.well", null, icon("good"), t("Nothing needs attention."));
}
