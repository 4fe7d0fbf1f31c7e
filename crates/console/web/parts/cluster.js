// The nodes of a cluster: their roles, and how far each is behind.

import { href } from "../app/address.js";
import { isStale } from "../app/live.js";
import { h } from "../ui/dom.js";
import { bytes, dateAndTime, duration, relative } from "../ui/format.js";
import { card, code, faint, padded } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { t, tx } from "../ui/text.js";
import { link } from "./links.js";
import { liveStatus } from "./state.js";

/** The API calls a voter that is out of reach a follower, though it follows nobody. @param {Api.Member} member @param {Api.Cluster} cluster */
export function roleOf({ name, role, running }, { leader_change: change }) {
  if (role === "follower" && !running) return name === change?.previous ? t("Former leader") : t("Member");
  return {
    leader: t("Leader"),
    follower: t("Follower"),
    candidate: t("Candidate"),
    learner: t("Catching up"),
    outsider: t("Not a member"),
  }[role];
}

/** @param {Api.Member} member */
export function stateOf({ running, drained, alarms, fault, silent_ms: silence }) {
  if (!running) {
    const since = silence != null && t("Silent for {time}", { time: duration(silence) });
    return [liveStatus("critical", t("Out of reach")), h("p.help", null, [since, fault].filter(Boolean).join(" · "))];
  }
  if (alarms.includes("disk")) return liveStatus("critical", t("Low on disk"));
  if (alarms.includes("memory")) return liveStatus("critical", t("Low on memory"));
  return drained ? liveStatus("warning", t("Drained")) : liveStatus("good", t("Running"));
}

/** @param {Api.Member} member */
function lag({ role, lag_entries, lag_bytes }) {
  if (role === "leader") return undefined;
  if (lag_entries === null || isStale()) return faint(t("Unknown"));
  if (lag_entries === 0) return t("Up to date");
  return lag_bytes === null ? t("Needs a whole copy") : bytes(lag_bytes);
}

/** @param {string} leader @param {Api.LeaderChange} change */
export function succession(leader, { previous, at }) {
  return tx("{leader} took over from {previous} at {time} ({when}).", {
    leader,
    previous,
    time: dateAndTime(at),
    when: relative(at),
  });
}

/** @param {number} spareVoters */
export function tolerance(spareVoters) {
  return spareVoters > 0
    ? t(["{count} more node may be lost.", "{count} more nodes may be lost."], { count: spareVoters })
    : t("The loss of one more node would stop the cluster.");
}

/** A single node has none. @param {Api.Cluster} cluster */
export function clusterCard(cluster) {
  const { nodes, spare_voters, leader, leader_change: change } = cluster;
  const members = table(
    [
      { title: t("Node"), look: "name", cell: ({ name }) => link(href(["nodes", name]), name) },
      { title: t("Role"), cell: (row) => roleOf(row, cluster) },
      { title: t("State"), cell: stateOf },
      { title: t("Behind by"), cell: lag },
      { title: t("Address"), cell: (row) => code(row.address) },
      { title: t("Version"), cell: (row) => row.product_version },
    ],
    nodes,
    { key: (row) => `${row.name} ${row.role}` },
  );
  return (
    nodes.length > 1 &&
    card(
      t("Cluster"),
      [leader && change && padded(succession(leader, change)), members],
      !isStale() && faint(tolerance(spare_voters)),
    )
  );
}
