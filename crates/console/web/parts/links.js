// Links to the broker's objects, and the virtual host that they are in.

import { exchangeName, href } from "../app/address.js";
import { oneVhost, session, showsSeveralVhosts, whichVhost } from "../app/session.js";
import { choice, field } from "../ui/controls.js";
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
/** @param {string} name @param {string | null} [label] */
export const connectionLink = (name, label) => link(href(["connections", name]), label || name);
/** @param {string} name */
export const channelLink = (name) => link(href(["channels", name]), name);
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
  return showsSeveralVhosts() && { title: t("Virtual host"), field: "vhost", isMinor: true, cell: (row) => row.vhost };
}

export function vhostField() {
  return field(t("Virtual host"), choice(session.vhosts, { name: "vhost", value: oneVhost(), required: true }));
}
