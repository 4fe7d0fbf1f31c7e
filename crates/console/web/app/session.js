// Who is logged in, and which virtual hosts they see.

import { t } from "../ui/text.js";
import { current } from "./address.js";
import { credentials, get, post, remove } from "./api.js";
import { preference } from "./preferences.js";

/** @type {{ user?: Api.Login, vhosts: string[], hasEnded: boolean }} */
export const session = { vhosts: [], hasEnded: false };

/** @param {Api.Login} user */
async function admit(user) {
  credentials.token = user.csrf_token;
  await loadVhosts();
  Object.assign(session, { user, hasEnded: false });
}

/** Also learns of new tags, and of the token from a login in another tab. */
export async function resume() {
  await admit(await get(["session"]));
}

/** @param {string} username @param {string} password */
export async function logIn(username, password) {
  await admit(await post(["session"], { username, password }));
}

export async function logOut() {
  await remove(["session"]);
  location.reload();
}

async function loadVhosts() {
  /** @type {Api.Vhost[]} */
  const vhosts = await get(["vhosts"], { columns: "name", sort: "name", disable_stats: true });
  session.vhosts = vhosts.map((vhost) => vhost.name);
}

/** @param {"policymaker" | "monitoring" | "administrator"} tag */
export function has(tag) {
  return session.user?.tags.some((own) => own === tag || own === "administrator") ?? false;
}

/** The virtual host that pages are narrowed to, if any. */
export function scope() {
  return current().query.vhost ?? session.vhosts.find((name) => name === preference("vhost"));
}

/** A route, narrowed to the scope. @param {string} route */
export function scoped(route) {
  const vhost = scope();
  return vhost ? [route, vhost] : [route];
}

/** For what needs exactly one. */
export function oneVhost() {
  return scope() ?? session.vhosts.find((name) => name === "/") ?? session.vhosts[0] ?? "/";
}

/** Words that name it, if the user could mistake it for another. @param {string} [vhost] */
export function whichVhost(vhost) {
  return vhost && session.vhosts.length > 1 && t("In the virtual host {vhost}", { vhost });
}

export function showsSeveralVhosts() {
  return !scope() && session.vhosts.length > 1;
}
