// Logging in.

import { Refusal } from "../app/api.js";
import { logIn, session } from "../app/session.js";
import { goToProvider, signOn } from "../app/sign-on.js";
import { unsavedNotice } from "../parts/taken.js";
import { field, input } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Form } from "../ui/form.js";
import { notice } from "../ui/layout.js";
import { t } from "../ui/text.js";

/** @type {Form | undefined} */
let form;
/** By resource server. @type {Map<string, Form>} */
const signOnForms = new Map();

/** @param {unknown} error */
function explain(error) {
  if (!(error instanceof Refusal && error.status === 401)) throw error;
  throw new Error(
    error.kind === "no_session"
      ? t("The name or the password is wrong. The user guest works only on the broker’s own machine.")
      : t("This user has no tag that allows the console. An administrator can add the tag management."),
  );
}

/** @param {Api.SignOnOffer} offer */
function signOnView({ id, label }) {
  const own = signOnForms.get(id) ?? new Form(() => goToProvider(id));
  signOnForms.set(id, own);
  const name = label ?? (signOn.offers.length > 1 ? id : t("single sign-on"));
  return own.view([], { action: t("Log in with {name}", { name }) });
}

/** @param {() => void} onLoggedIn */
export function loginView(onLoggedIn) {
  form ??= new Form((values) => logIn(values.exact("username"), values.exact("password")).then(onLoggedIn, explain));
  const mount = (/** @type {HTMLElement} */ element) => element.focus();
  const content = [
    field(t("User name"), input("username", { autocomplete: "username", required: true, mount })),
    field(t("Password"), input("password", { type: "password", autocomplete: "current-password" })),
  ];
  const ending = session.parting ?? notice("notice", t("Your session has ended. Log in to go on where you were."));
  const outcome = [session.hasEnded && ending, unsavedNotice()];
  const hasForm = signOn.allowsPasswords || !signOn.offers.length;
  return h(
    "main.login",
    null,
    h(
      "div.card",
      null,
      h("img", { src: "console/icon.svg", alt: "" }),
      h("h1", null, "Leveret"),
      signOn.failure && notice("critical", signOn.failure),
      signOn.offers.map(signOnView),
      hasForm ? form.view(content, { action: t("Log in"), outcome }) : outcome,
    ),
  );
}
