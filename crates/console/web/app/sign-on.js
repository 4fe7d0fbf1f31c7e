// Single sign-on. The broker talks to the identity provider; this only takes the browser there and back.

import { t } from "../ui/text.js";
import { current } from "./address.js";
import { ask, get, Refusal } from "./api.js";

const RETURN_KEY = "leveret.return";
/** With less left than this, a token is not renewed again. */
const LAST_TRY_MS = 2000;
const LONGEST_WAIT_MS = 86_400_000;

/** @type {{ offers: Api.SignOnOffer[], allowsPasswords: boolean, failure?: string }} */
export const signOn = { offers: [], allowsPasswords: true };

export async function loadLoginMethods() {
  /** @type {Api.LoginMethods} */
  const methods = await get(["auth"]);
  signOn.offers = Object.values(methods.oauth_resource_servers);
  signOn.allowsPasswords = !methods.oauth_disable_basic_auth;
}

/** @param {string} id Of a resource server. */
export async function goToProvider(id) {
  const { url } = await ask(["oauth", "authorize"], { resource_server: id, console_url: new URL(".", location.href) });
  try {
    sessionStorage.setItem(RETURN_KEY, location.hash);
  } catch {
    // Without storage, the login ends on the overview.
  }
  location.assign(url);
}

function addressBefore() {
  try {
    return sessionStorage.getItem(RETURN_KEY) || "#/";
  } catch {
    return "#/";
  }
}

/** @param {Refusal} refusal */
function explain({ status, kind, message }) {
  if (status !== 401) return t("Single sign-on has failed: {cause}", { cause: message });
  return kind === "no_session"
    ? t("The broker has refused the token. Its log has the cause.")
    : t("Your token has no scope that allows the console, such as tag:management.");
}

/** Ends the login, if the provider has just sent the browser back. */
export async function comeBack() {
  const { path, query } = current();
  if (path !== "signed-on") return;
  history.replaceState(null, "", addressBefore());
  const { code, state, iss, error = "" } = query;
  if (code) {
    await ask(["oauth", "callback"], { code, state, iss }).catch((refusal) => (signOn.failure = explain(refusal)));
  } else {
    // Anyone can write this address, so no sentence is taken from it.
    signOn.failure = t("Single sign-on has failed: {cause}", { cause: /^[a-z_]{1,40}$/.test(error) ? error : "?" });
  }
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/**
 * Renews the session's token when half of its time is over.
 * @param {number | null} leftMs Null for a session without a token. @param {() => Promise<unknown>} onRenewed
 */
export function keepRenewed(leftMs, onRenewed) {
  clearTimeout(timer);
  if (leftMs == null || leftMs < LAST_TRY_MS) return;
  const waitMs = Math.min(leftMs / 2, LONGEST_WAIT_MS);
  const renew = async () => {
    // Another tab may have done it, and a provider may take a refresh token only once.
    if ((await get(["session"])).expires_in_ms <= leftMs - waitMs + 500) await ask(["oauth", "renew"], undefined);
    await onRenewed();
  };
  const retry = (/** @type {unknown} */ error) => {
    const isFinal = error instanceof Refusal && [401, 403].includes(error.status);
    if (!isFinal) keepRenewed(leftMs - waitMs, onRenewed);
  };
  timer = setTimeout(() => (navigator.locks?.request("leveret.renew", renew) ?? renew()).catch(retry), waitMs);
}
