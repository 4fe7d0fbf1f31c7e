// The nodes of a cluster: their roles, and how far each is behind.

import { bytes } from "../ui/format.js";
import { card, code, faint, status } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { t } from "../ui/text.js";

/** @param {Api.Member} member */
function role(member) {
  return {
    leader: t("Leader"),
    follower: t("Follower"),
    candidate: t("Candidate"),
    learner: t("Catching up"),
    outsider: t("Not a member"),
  }[member.role];
}

/** @param {Api.Member} member */
function state({ running, alarms, fault }) {
  if (!running) return [status("critical", t("Out of reach")), " ", faint(fault)];
  if (alarms.includes("disk")) return status("critical", t("Low on disk"));
  return alarms.includes("memory") ? status("critical", t("Low on memory")) : status("good", t("Running"));
}

/** @param {Api.Member} member */
function lag({ role, lag_entries, lag_bytes }) {
  if (role === "leader" || lag_entries === null) return "";
  if (lag_entries === 0) return t("Up to date");
  return lag_bytes === null ? t("Needs a whole copy") : bytes(lag_bytes);
}

/** @param {number} spareVoters */
export function tolerance(spareVoters) {
  return spareVoters > 0
    ? t(["{count} more node may be lost.", "{count} more nodes may be lost."], { count: spareVoters })
    : t("The loss of one more node would stop the cluster.");
}

/** A single node has none. @param {Api.Cluster} cluster */
export function clusterCard({ nodes, spare_voters }) {
  const members = table(
    [
      { title: t("Node"), cell: (row) => row.name },
      { title: t("Role"), cell: role },
      { title: t("State"), cell: state },
      { title: t("Behind by"), cell: lag },
      { title: t("Address"), isMinor: true, cell: (row) => code(row.address) },
      { title: t("Version"), isMinor: true, cell: (row) => row.product_version },
    ],
    nodes,
    { key: (row) => `${row.name} ${row.role}` },
  );
  return nodes.length > 1 && card(t("Cluster"), members, faint(tolerance(spare_voters)));
}
