// Who is logged in, and which virtual hosts they see.

import { t } from "../ui/text.js";
import { current } from "./address.js";
import { ask, credentials, get, send } from "./api.js";
import { preference } from "./preferences.js";
import { keepRenewed, signOn } from "./sign-on.js";

/**
 * `permissions` are the user's own, by virtual host. `parting` is what the login page says in place of "Your session
 * has ended", if something that the user did has ended it.
 * @type {{ user?: Api.Login, vhosts: string[], permissions: Map<string, Api.Permission>, hasEnded: boolean,
 *   parting?: import("../ui/dom.js").Child }}
 */
export const session = { vhosts: [], permissions: new Map(), hasEnded: false };

/** @param {Api.Login} user */
async function admit(user) {
  credentials.token = user.csrf_token;
  signOn.failure = undefined;
  keepRenewed(user.expires_in_ms, resume);
  await loadVhosts();
  Object.assign(session, { user, hasEnded: false, parting: undefined });
}

/** Also learns of new tags and permissions, and of the token from a login in another tab. */
export async function resume() {
  await admit(await get(["session"]));
}

/** @param {string} username @param {string} password */
export async function logIn(username, password) {
  await admit(await ask(["session"], { username, password }));
}

/** A new password ends all sessions of its user, so this logs in with it. @param {string} password @param {() => Promise<unknown>} change */
export async function changeOwnPassword(password, change) {
  credentials.isRenewing = true;
  try {
    await change();
    await logIn(session.user?.name ?? "", password).catch(credentials.onEnded);
  } finally {
    credentials.isRenewing = false;
  }
}

export async function logOut() {
  const hasToken = session.user?.expires_in_ms != null;
  const answer = await (hasToken
    ? ask(["oauth", "logout"], undefined)
    : send("DELETE", ["session"], { nature: "quick" }));
  if (answer?.url) location.assign(answer.url);
  else location.reload();
}

async function loadVhosts() {
  /** @type {Api.Vhost[]} */
  const vhosts = await get(["vhosts"], { columns: "name,own_permission", sort: "name", disable_stats: true });
  session.vhosts = vhosts.map((vhost) => vhost.name);
  session.permissions = new Map(vhosts.flatMap(({ name, own_permission: own }) => (own ? [[name, own]] : [])));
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
