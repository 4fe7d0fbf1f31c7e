// The node's memory, disk and descriptors against their limits.

import { bytes, number } from "../ui/format.js";
import { facts, gauge } from "../ui/layout.js";
import { t } from "../ui/text.js";

const NEAR_LIMIT = 0.8;

/** @param {string} text @param {number} share Of the way to the limit. */
function usage(text, share) {
  return [text, gauge(share, share >= 1 ? "critical" : share >= NEAR_LIMIT ? "warning" : "good")];
}

/** @param {Api.NodeResources} node */
export function resources({ mem_used, mem_limit, disk_free, disk_free_limit, fd_used, fd_total }) {
  const disk = t("{free}; the alarm is at {limit}", { free: bytes(disk_free), limit: bytes(disk_free_limit) });
  return facts([
    [
      t("Memory"),
      usage(t("{count} of {total}", { count: bytes(mem_used), total: bytes(mem_limit) }), mem_used / mem_limit),
    ],
    [t("Free disk"), usage(disk, disk_free_limit / Math.max(1, disk_free))],
    [
      t("File descriptors"),
      fd_used !== undefined &&
        usage(t("{count} of {total}", { count: number(fd_used), total: number(fd_total) }), fd_used / fd_total),
    ],
  ]);
}
