// The state that the broker has reported of something, for as long as that report is fresh.

import { isStale } from "../app/live.js";
import { status } from "../ui/layout.js";
import { t } from "../ui/text.js";

/** @param {import("../ui/layout.js").Tone} tone @param {string} text */
export function liveStatus(tone, text) {
  return isStale() ? status("notice", t("Unknown")) : status(tone, text);
}
