// The start: find the session, follow the address, and draw.

import { loginView } from "../pages/login.js";
import { hasUnsavedMessages } from "../parts/taken.js";
import { closeDialog, dialogView, resumeDialog, suspendDialog } from "../ui/dialog.js";
import { render } from "../ui/dom.js";
import { language, t } from "../ui/text.js";
import { toastView } from "../ui/toast.js";
import { current } from "./address.js";
import { credentials } from "./api.js";
import { live, open, refresh } from "./live.js";
import { preference } from "./preferences.js";
import { pageAt } from "./routes.js";
import { drawWith, redraw } from "./screen.js";
import { resume, session } from "./session.js";
import { shellView } from "./shell.js";
import { comeBack, loadLoginMethods } from "./sign-on.js";

const root = /** @type {HTMLElement} */ (document.getElementById("console"));
/** @type {string | undefined} */
let openPath;

function draw() {
  document.documentElement.dataset.theme = preference("theme");
  document.title = `${(session.user && live.page?.title) || t("Log in")} · Leveret`;
  render(root, [session.user ? [shellView(), dialogView()] : loginView(follow), toastView()]);
}

function follow() {
  const [{ path }, isFirst] = [current(), openPath === undefined];
  if (!session.user) return redraw();
  if (path === openPath) return refresh();
  openPath = path;
  closeDialog();
  open(pageAt(path));
  resumeDialog(session.user.name);
  if (isFirst) return;
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
  renew();
}

/** The page itself reports a broker that does not answer. */
function renew() {
  return resume().then(redraw, () => {});
}

credentials.onEnded = () => {
  if (!session.user) return;
  suspendDialog(session.user.name);
  Object.assign(session, { user: undefined, hasEnded: true });
  openPath = undefined;
  open(undefined);
};

document.documentElement.lang = language;
await Promise.allSettled([comeBack().then(renew), loadLoginMethods()]);
drawWith(draw);
addEventListener("hashchange", follow);
addEventListener("beforeunload", (event) => hasUnsavedMessages() && event.preventDefault());
addEventListener("focus", () => session.user && renew());
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("find")?.focus();
  }
});
follow();
