// Shovels and federation's links: how each is doing, and restarting and deleting one.

import { get, remove } from "../app/api.js";
import { page } from "../app/live.js";
import { has, scope } from "../app/session.js";
import { exchangeLink, queueLink, vhostColumn } from "../parts/links.js";
import { liveStatus } from "../parts/state.js";
import { button } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { number, rate } from "../ui/format.js";
import { code, emptyState, faint, heading, padded } from "../ui/layout.js";
import { counts, table } from "../ui/table.js";
import { t } from "../ui/text.js";

/**
 * @import { Child } from "../ui/dom.js"
 * @typedef {object} Row A link of either kind.
 * @property {string} key
 * @property {string} vhost
 * @property {string} name Of the shovel, or of the upstream.
 * @property {boolean} isShovel
 * @property {Api.LinkState} state
 * @property {string} [reason]
 * @property {() => Child} from
 * @property {() => Child} to
 * @property {number | null} backlog With the messages that are under way.
 * @property {number} forwarded
 * @property {string[]} restartRoute
 */

const MAX_ROWS = 500;
/** A rate is not taken over less, since an action reloads the page at once. */
const MIN_SAMPLE_MS = 900;
/** @type {Api.LinkState[]} */
const WORST_FIRST = ["terminated", "blocked", "starting", "running"];

/** @param {Child} name @param {string} uri */
const endView = (name, uri) => [name, h("p.help", null, code(uri))];
/** @param {Api.LinkFigures} link */
const backlogOf = ({ backlog, pending }) => (backlog === null ? null : backlog + pending);

/** @param {Api.Shovel} shovel @returns {Row} */
function shovelRow(shovel) {
  const { vhost, name, state, reason, forwarded } = shovel;
  return {
    key: JSON.stringify([vhost, name]),
    vhost,
    name,
    isShovel: true,
    state,
    reason,
    from: () => endView(shovel.src_queue ?? shovel.src_exchange, shovel.src_uri),
    to: () => endView(shovel.dest_queue ?? shovel.dest_exchange ?? t("Each message’s own exchange"), shovel.dest_uri),
    backlog: backlogOf(shovel),
    forwarded,
    restartRoute: ["shovels", "vhost", vhost, name, "restart"],
  };
}

/** @param {Api.FederationLink} link @returns {Row} */
function federationRow(link) {
  const { vhost, id, queue, exchange, forwarded } = link;
  return {
    key: id,
    vhost,
    name: link.upstream,
    isShovel: false,
    state: link.status === "error" ? "terminated" : link.is_blocked ? "blocked" : link.status,
    reason: link.error,
    from: () => endView(link.upstream_queue ?? link.upstream_exchange, link.uri),
    to: () => (queue ? queueLink(vhost, queue) : exchangeLink(vhost, exchange ?? "")),
    backlog: backlogOf(link),
    forwarded,
    restartRoute: ["federation-links", "vhost", vhost, id, link.node, "restart"],
  };
}

/** @param {Row} row */
function stateView({ state, reason }) {
  const status = {
    starting: () => liveStatus("notice", t("Starting")),
    running: () => liveStatus(reason ? "warning" : "good", t("Running")),
    blocked: () => liveStatus("warning", t("Blocked")),
    terminated: () => liveStatus("critical", t("Down")),
  };
  return [status[state](), reason && h("p.help", null, reason)];
}

/** @param {Row} row */
function askToRestart({ vhost, name, restartRoute }) {
  openDialog({
    title: t("Restart the link {name}?", { name }),
    vhost,
    action: t("Restart"),
    body: () => h("p", null, t("It finishes what is under way, and connects again. No message is lost.")),
    async submit() {
      await remove(restartRoute);
      return t("“{name}” is restarted.", { name });
    },
  });
}

/** A link of federation follows from a policy and an upstream, and only the upstream is its own. @param {Row} row @param {Row[]} all */
function askToDelete({ vhost, name, isShovel }, all) {
  const count = all.filter((other) => !other.isShovel && other.vhost === vhost && other.name === name).length;
  const consequence = isShovel
    ? t("A source queue keeps its messages. If the source is an exchange, the messages that wait are deleted.")
    : t(
        [
          "Its {count} link ends. What waits for an exchange is still fetched, if the upstream can be reached.",
          "All its {count} links end. What waits for an exchange is still fetched, if the upstream can be reached.",
        ],
        { count },
      );
  openDialog({
    title: isShovel ? t("Delete the shovel {name}?", { name }) : t("Delete the upstream {name}?", { name }),
    vhost,
    action: t("Delete"),
    isDangerous: true,
    body: () => h("p", null, consequence),
    async submit() {
      await remove(isShovel ? ["shovels", "vhost", vhost, name] : ["parameters", "federation-upstream", vhost, name]);
      return t("“{name}” is deleted.", { name });
    },
  });
}

/** @param {Row[]} all @param {Map<string, number>} rates @returns {(import("../ui/table.js").Column<Row> | false)[]} */
const columns = (all, rates) => [
  {
    title: t("Name"),
    look: "name",
    cell: (row) => [row.name, h("p.help", null, row.isShovel ? t("Shovel") : t("Federation"))],
  },
  vhostColumn(),
  { title: t("From"), cell: (row) => row.from() },
  { title: t("To"), cell: (row) => row.to() },
  { title: t("State"), cell: stateView },
  { title: t("Backlog"), look: "number", cell: (row) => (row.backlog === null ? faint("?") : number(row.backlog)) },
  counts(t("Forwarded"), "forwarded"),
  { title: t("Rate"), look: "number", cell: (row) => (rates.has(row.key) ? rate(rates.get(row.key) ?? 0) : "") },
  {
    title: t("Actions"),
    look: "control",
    cell: (row) => [
      button(t("Restart"), () => askToRestart(row)),
      has("administrator") && button(t("Delete"), () => askToDelete(row, all)),
    ],
  },
];

export function linksPage() {
  /** The broker keeps no history of links, so a rate is that between two loads. */
  let sample = { at: 0, forwarded: new Map(), rates: new Map() };

  /** @param {Row[]} rows */
  function takeSample(rows) {
    const [at, before] = [Date.now(), sample];
    if (at - before.at < MIN_SAMPLE_MS) return;
    const known = rows.filter(({ key, forwarded }) => before.forwarded.get(key) <= forwarded);
    const rateOf = (/** @type {Row} */ row) =>
      (1000 * (row.forwarded - before.forwarded.get(row.key))) / (at - before.at);
    const forwarded = new Map(rows.map((row) => [row.key, row.forwarded]));
    sample = { at, forwarded, rates: new Map(known.map((row) => [row.key, rateOf(row)])) };
  }

  return page({
    title: t("Links"),
    async load() {
      const within = [scope() ?? ""].filter(Boolean);
      /** @type {[Api.Shovel[], Api.FederationLink[]]} */
      const [shovels, links] = await Promise.all([get(["shovels", ...within]), get(["federation-links", ...within])]);
      const rows = [...shovels.map(shovelRow), ...links.map(federationRow)];
      takeSample(rows);
      return rows.sort((one, other) => WORST_FIRST.indexOf(one.state) - WORST_FIRST.indexOf(other.state));
    },
    view: (rows) => [
      heading(t("Links")),
      h(
        "div.card",
        null,
        table(columns(rows, sample.rates), rows.slice(0, MAX_ROWS), {
          key: (row) => row.key,
          empty: emptyState(t("None yet"), t("Shovels and federation move messages between brokers or virtual hosts.")),
        }),
        rows.length > MAX_ROWS && padded(faint(t("{count} of {total}", { count: MAX_ROWS, total: rows.length }))),
      ),
    ],
  });
}
