// What the user's permissions allow, so that pages offer nothing else. The broker checks each request all the same.

import { t } from "../ui/text.js";
import { exchangeName } from "./address.js";
import { lackOfPermission } from "./reasons.js";
import { has, scope, session } from "./session.js";

/** @typedef {"configure" | "write" | "read"} Right */

/** @param {Right} right @param {Api.Named} object A queue or an exchange. */
export function may(right, { vhost, name }) {
  const pattern = session.permissions.get(vhost)?.[right];
  if (!pattern) return false;
  try {
    return new RegExp(pattern, "u").test(exchangeName(name));
  } catch {
    // The broker knows more syntax than a browser does, so it must decide.
    return true;
  }
}

/** A sentence, unless the user has that right. @param {Right} right @param {Api.Named} object */
export function lacks(right, object) {
  const advice = t("An administrator can change your tags and permissions.");
  return !may(right, object) && `${lackOfPermission(right, exchangeName(object.name))} ${advice}`;
}

/** Publishing straight to a queue, and replaying, go through the default exchange. @param {string} vhost */
export const defaultExchange = (vhost) => ({ vhost, name: "" });

/** The usual patterns that match no name. */
const NOTHING = /^(\^(\(\))?\$)?$/;

/** The virtual hosts in which the user has that right for some name. @param {Right} right */
export function vhostsWith(right) {
  return session.vhosts.filter((vhost) => !NOTHING.test(session.permissions.get(vhost)?.[right] ?? ""));
}

/** The virtual hosts in which the user may add queues and exchanges. */
export const vhostsToDeclareIn = () => vhostsWith("configure");

/** The virtual hosts in which the user may change policies. */
export function vhostsToGovern() {
  return session.vhosts.filter(
    (vhost) => has("administrator") || (has("policymaker") && session.permissions.has(vhost)),
  );
}

/** Whether the virtual host that pages are narrowed to, or else any, is among these. @param {string[]} vhosts */
export const isInScope = (vhosts) => vhosts.some((vhost) => vhost === (scope() || vhost));

/** Another user's connections and channels take a tag. @param {string} [user] */
export const seesClientsOf = (user) => has("monitoring") || user === session.user?.name;
