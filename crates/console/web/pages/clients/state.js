// The state of a connection or a channel.

import { liveStatus } from "../../parts/state.js";
import { t } from "../../ui/text.js";

/** @import { Tone } from "../../ui/layout.js" */

/** @type {Map<string, [Tone, string]>} */
const STATES = new Map([
  ["running", ["good", t("Running")]],
  ["flow", ["warning", t("Slowed")]],
  ["blocking", ["warning", t("Blocked if it publishes")]],
  ["blocked", ["critical", t("Blocked")]],
]);

/** @param {{ state: string }} client */
export function stateView({ state }) {
  const [tone, text] = STATES.get(state) ?? ["notice", state];
  return liveStatus(tone, text);
}
