// The queue or delayed exchange whose messages are repaired, and which repairs the user may make there.

import { defaultExchange, may, vhostsWith } from "../../app/permissions.js";
import { deathOf } from "../outcomes.js";

/**
 * @typedef {Api.Place & { vhost: string }} Holder
 * @typedef {"replay" | "move" | "copy" | "delete"} Action
 */

const ERROR_HEADERS = ["x-original-exchange", "NServiceBus.FailedQ"];
/** MassTransit names these after the queue that they serve. */
const ERROR_QUEUE = /._(error|skipped)$/s;

/** @param {Holder} holder @param {string} action */
export function repairRoute({ kind, vhost, name }, action) {
  return [`${kind}s`, vhost, name, ...(action === "replay" ? [] : ["messages"]), action];
}

/** @param {string} vhost */
export const mayReachQueues = (vhost) => may("write", defaultExchange(vhost));

export const vhostsToSendTo = () => vhostsWith("write");

/** For a user who may read the holder. @param {Action} action @param {Holder} holder */
export function mayRepair(action, holder) {
  const mayTake = holder.kind === "queue" || may("write", holder);
  if (action === "replay") return holder.kind === "queue" && mayReachQueues(holder.vhost);
  if (action === "delete") return mayTake;
  return vhostsToSendTo().length > 0 && (action === "copy" || mayTake);
}

/** Whether a framework has moved it to an error queue. @param {Api.Message} message @param {Holder} holder */
export function isSetAside({ properties: { headers = {} } }, { name }) {
  return ERROR_HEADERS.some((header) => header in headers) || ERROR_QUEUE.test(name);
}

/** @param {Api.Message} message @param {Holder} holder */
export function isReplayable(message, holder) {
  const hasFailed = Boolean(message.undelivered ?? deathOf(message)) || isSetAside(message, holder);
  return message.state === "ready" && hasFailed && mayRepair("replay", holder);
}
