// What surrounds every page: the navigation, the search box, and the states before a page has loaded.

import { unsavedNotice } from "../parts/taken.js";
import { openDialog } from "../ui/dialog.js";
import { h, valueOf } from "../ui/dom.js";
import { timeOfDay } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { button, choice } from "../ui/controls.js";
import { emptyState, notice } from "../ui/layout.js";
import { t } from "../ui/text.js";
import { current, go, href, hrefWith } from "./address.js";
import { Refusal } from "./api.js";
import { live, refresh } from "./live.js";
import { preferencesButton } from "./preferences-dialog.js";
import { prefer } from "./preferences.js";
import { changing } from "./screen.js";
import { has, logOut, scope, session } from "./session.js";

/** @import { Icon } from "../ui/icons.js" */

let isMenuOpen = false;

/** A title and its entries: path, label, icon, and whether it is shown. @returns {[string, [string, string, Icon, boolean?][]][]} */
function sections() {
  const isAdministrator = has("administrator");
  return [
    [
      "",
      [
        ["", t("Overview"), "overview"],
        ["queues", t("Queues"), "queue"],
        ["exchanges", t("Exchanges"), "exchange"],
        ["routing", t("Routing"), "routing"],
        ["reconcile", t("Reconcile"), "reconcile"],
        ["repairs", t("Repairs"), "repair"],
      ],
    ],
    [
      t("Clients"),
      [
        ["connections", t("Connections"), "connection"],
        ["channels", t("Channels"), "channel"],
        ["consumers", t("Consumers"), "consumer"],
        ["mqtt-sessions", t("MQTT sessions"), "device"],
      ],
    ],
    [
      t("Manage"),
      [
        ["policies", t("Policies"), "policy"],
        ["webhooks", t("Webhooks"), "webhook", isAdministrator],
        ["links", t("Links"), "link", has("monitoring")],
        ["users", t("Users"), "user", isAdministrator],
        ["vhosts", t("Virtual hosts"), "vhost", isAdministrator],
        ["definitions", t("Definitions"), "file", isAdministrator],
        ["audit", t("Audit"), "audit", isAdministrator],
        ["nodes", t("Node"), "node", has("monitoring")],
        ["api", t("HTTP API"), "code"],
      ],
    ],
  ];
}

/** The cookie is out of a script's reach, so only the broker can end a session. */
function tryToLogOut() {
  return logOut().catch((error) =>
    openDialog({
      title: t("You are still logged in"),
      action: t("Try again"),
      body: () =>
        h("p", null, error.message, " ", t("Until the broker hears of it, this browser can use your session.")),
      submit: logOut,
    }),
  );
}

function navigation() {
  const section = current()
    .path.replace(/^new\//, "")
    .replace(/^operator-/, "")
    .split("/")[0];
  /** @param {[string, string, Icon, boolean?]} entry */
  const link = ([path, label, picture, isShown = true]) =>
    isShown &&
    h(
      "a",
      {
        key: path,
        href: href([path], { vhost: scope() }),
        "aria-current": path === section && "page",
        onclick: changing(() => (isMenuOpen = false)),
      },
      icon(picture),
      label,
    );
  return h(
    "nav.navigation",
    { id: "navigation", "aria-label": t("Sections"), class: isMenuOpen && "open" },
    sections().map(([title, entries]) => h("div", null, title && h("p", null, title), entries.map(link))),
    h(
      "div.account",
      null,
      h("p", null, session.user?.name),
      preferencesButton(),
      h("button", { type: "button", onclick: tryToLogOut }, icon("leave"), t("Log out")),
    ),
  );
}

function searchBox() {
  /** @param {SubmitEvent} event */
  const find = (event) => {
    event.preventDefault();
    const id = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("id")).trim();
    const address = href(["find"], { id, vhost: scope() });
    if (location.hash === address) refresh();
    else go(address);
  };
  const { path, query } = current();
  const label = t("Find a message by its id");
  return h(
    "form.search",
    { role: "search", onsubmit: find },
    icon("search"),
    h("input", {
      id: "find",
      name: "id",
      type: "search",
      placeholder: label,
      "aria-label": label,
      autocomplete: "off",
      value: path === "find" ? query.id : "",
    }),
    h("kbd", { "aria-hidden": true }, "/"),
  );
}

function vhostChoice() {
  /** @type {[string, string][]} */
  const options = [
    ["", t("All virtual hosts")],
    ...session.vhosts.map((name) => /** @type {[string, string]} */ ([name, name])),
  ];
  /** @param {Event} event */
  const onchange = (event) => {
    prefer("vhost", valueOf(event));
    // An object's page belongs to its own virtual host, so the choice leads to the list.
    const [section, , name] = current()
      .path.replace(/^operator-/, "")
      .split("/");
    const address = name
      ? href([section], { vhost: valueOf(event) })
      : hrefWith({ vhost: valueOf(event), page: null, queue: null, exchange: null, to: null });
    if (location.hash === address) refresh();
    else go(address);
  };
  return choice(options, {
    class: "scope",
    "aria-label": t("Narrow to a virtual host"),
    value: scope() ?? "",
    onchange,
  });
}

/** @param {Error} error */
function failure(error) {
  const status = error instanceof Refusal ? error.status : undefined;
  const home = h("a.button", { href: href([]) }, t("Go to the overview"));
  if (status === 404) {
    return emptyState(t("Not found"), t("It has been deleted or closed, or the address is mistyped."), home, "h1");
  }
  if (status === 401) {
    const advice = [
      h("span", null, error.message),
      h("br"),
      t("An administrator can change your tags and permissions."),
    ];
    return emptyState(t("You may not see this"), advice, home, "h1");
  }
  return emptyState(t("This page cannot be shown"), error.message, [button(t("Try again"), refresh), home], "h1");
}

/** A fault in one page must leave the others in reach. @param {() => import("../ui/dom.js").Child} view */
function drawnSafely(view) {
  try {
    return view();
  } catch (error) {
    reportError(error);
    return failure(/** @type {Error} */ (error));
  }
}

function content() {
  const { view, error, loadedAt } = live;
  if (!view) return error ? failure(error) : h("p.loading", { role: "status" }, t("Loading…"));
  const since = { time: timeOfDay(loadedAt), reason: error?.message ?? "" };
  return [
    error && notice("warning", t("These figures are from {time}. {reason} Check that the broker is running.", since)),
    h("div.page", { key: current().path }, drawnSafely(view)),
  ];
}

export function shellView() {
  const menu = {
    type: "button",
    "aria-label": t("Menu"),
    "aria-controls": "navigation",
    "aria-expanded": isMenuOpen,
    onclick: changing(() => (isMenuOpen = !isMenuOpen)),
  };
  return h(
    "div.shell",
    null,
    h(
      "button.skip",
      { type: "button", onclick: () => document.querySelector("main")?.focus() },
      t("Skip to the content"),
    ),
    h(
      "header.bar",
      null,
      h("button.button.menu", menu, icon("menu")),
      h(
        "a.brand",
        { href: href([]), "aria-label": "Leveret" },
        h("img", { src: "console/icon.svg", alt: "" }),
        h("span", null, "Leveret"),
      ),
      searchBox(),
      session.vhosts.length > 1 && vhostChoice(),
    ),
    navigation(),
    h("main", { tabindex: -1 }, unsavedNotice(), content()),
  );
}
