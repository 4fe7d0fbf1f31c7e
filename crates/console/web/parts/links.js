// Links to the broker's objects, and the virtual host that they are in.

import { exchangeName, href } from "../app/address.js";
import { isInScope, seesClientsOf, vhostsToDeclareIn } from "../app/permissions.js";
import { oneVhost, scope, session, showsSeveralVhosts, whichVhost } from "../app/session.js";
import { addLink, choice, field } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { t } from "../ui/text.js";

/**
 * @import { Query } from "../app/address.js"
 * @import { Child } from "../ui/dom.js"
 * @import { Column } from "../ui/table.js"
 */

/** @param {string} address @param {Child} label */
export const link = (address, label) => h("a", { href: address }, label);

/** @param {Api.Named} queue @param {string} [tab] @param {Query} [query] */
export function queueHref({ vhost, name }, tab, query) {
  return href(["queues", vhost, name, ...(tab ? [tab] : [])], query);
}

/** @param {Api.Named} exchange @param {string} [tab] */
export function exchangeHref({ vhost, name }, tab) {
  return href(["exchanges", vhost, exchangeName(name), ...(tab ? [tab] : [])]);
}

/** @param {string} vhost @param {Api.Place} place */
export function placeHref(vhost, { kind, name }) {
  return (kind === "queue" ? queueHref : exchangeHref)({ vhost, name });
}

/** @param {string} vhost @param {string} name */
export const queueLink = (vhost, name) => link(queueHref({ vhost, name }), name);
/** @param {string} vhost @param {string} name */
export const exchangeLink = (vhost, name) => link(exchangeHref({ vhost, name }), exchangeName(name));
/** @param {string} vhost @param {Api.Place} place */
export const placeLink = (vhost, place) => link(placeHref(vhost, place), exchangeName(place.name));
/** Plain text, if the user may not see it. @param {string} name @param {string | null} [label] @param {string} [user] Whose it is. */
export function connectionLink(name, label, user) {
  return seesClientsOf(user) ? link(href(["connections", name]), label || name) : label || name;
}
/** @param {string} name @param {string} user Whose it is. */
export const channelLink = (name, user) => (seesClientsOf(user) ? link(href(["channels", name]), name) : name);
/** @param {string} vhost @param {string} id */
export const findHref = (vhost, id) => href(["find"], { id, vhost });

/** What tells rows apart. @param {Api.Named} object */
export const namedKey = ({ vhost, name }) => JSON.stringify([vhost, name]);

/** The way back to a list, and the virtual host if there are others. @param {string} route @param {string} title @param {string} [vhost] */
export function trail(route, title, vhost) {
  const place = whichVhost(vhost);
  return [link(href([route]), title), place && ` · ${place}`];
}

/** @returns {Column<{ vhost: string }> | false} */
export function vhostColumn() {
  return showsSeveralVhosts() && { title: t("Virtual host"), field: "vhost", cell: (row) => row.vhost };
}

/** @param {string[]} [allowed] If not all are. */
export function vhostField(allowed) {
  const value = allowed && !allowed.includes(oneVhost()) ? allowed[0] : oneVhost();
  return field(t("Virtual host"), choice(allowed ?? session.vhosts, { name: "vhost", value, required: true }));
}

/** For a user who may add one. @param {"queues" | "exchanges"} route */
export function declareLink(route) {
  const label = route === "queues" ? t("Add a queue") : t("Add an exchange");
  return isInScope(vhostsToDeclareIn()) && addLink(label, href(["new", route], { vhost: scope() }));
}
