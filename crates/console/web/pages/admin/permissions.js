// The permissions of one user, or in one virtual host.

import { href } from "../../app/address.js";
import { get, put, remove } from "../../app/api.js";
import { link, vhostField } from "../../parts/links.js";
import { button, field, input } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { card, code, emptyState, faint } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/**
 * @typedef {{ user: string, vhost?: undefined } | { vhost: string, user?: undefined }} Owner
 * @typedef {(typeof KINDS)[0]} Kind
 */

const RIGHTS = { configure: t("Configure"), write: t("Write"), read: t("Read") };

/** @type {{ route: string, title: string, rights: (keyof typeof RIGHTS)[], help: string, whenEmpty: string }[]} */
const KINDS = [
  {
    route: "permissions",
    title: t("Permissions"),
    rights: ["configure", "write", "read"],
    help: t("Each is a regular expression for the names of queues and exchanges. An empty one allows nothing."),
    whenEmpty: t("A user needs a permission in a virtual host to connect to it."),
  },
  {
    route: "topic-permissions",
    title: t("Topic permissions"),
    rights: ["write", "read"],
    help: t("Each is a regular expression for routing keys."),
    whenEmpty: t("Without one, every routing key of a topic exchange is allowed."),
  },
];

/** @param {Kind} kind */
const isOfTopics = (kind) => kind.route === "topic-permissions";

/** @param {Kind} kind @param {Partial<Api.Permission>} known */
function askToGrant(kind, known) {
  const { user, vhost, exchange } = known;
  openDialog({
    title: `${kind.title}: ${[user, vhost, exchange].filter(Boolean).join(" · ")}`,
    action: t("Save"),
    body: () => [
      !user && field(t("User"), input("user", { required: true })),
      !vhost && vhostField(),
      isOfTopics(kind) && !exchange && field(t("Exchange"), input("exchange", { required: true })),
      kind.rights.map((right) => field(RIGHTS[right], input(right, { value: known[right] ?? ".*" }))),
      h("p.help", null, kind.help),
    ],
    async submit(values) {
      const rights = Object.fromEntries(kind.rights.map((right) => [right, values.exact(right)]));
      const topic = isOfTopics(kind) && { exchange: exchange ?? values.text("exchange") };
      await put([kind.route, vhost ?? values.exact("vhost"), user ?? values.text("user")], { ...rights, ...topic });
      return t("The permission is saved.");
    },
  });
}

/** @param {Kind} kind @param {Api.Permission} permission */
function askToRevoke(kind, { user, vhost, exchange }) {
  openDialog({
    title: t("Revoke this permission of {user}?", { user }),
    action: t("Revoke"),
    isDangerous: true,
    body: () =>
      h(
        "p",
        null,
        exchange
          ? t("Every routing key of {exchange} is then allowed.", { exchange })
          : t(
              "The user can then begin nothing new in {vhost}. Running consumers go on until you close their connections.",
              { vhost },
            ),
      ),
    async submit() {
      await remove([kind.route, vhost, user, ...(isOfTopics(kind) ? [exchange ?? ""] : [])]);
      return t("The permission is revoked.");
    },
  });
}

/** @param {Owner} owner @param {Kind} kind @param {Api.Permission[]} permissions */
function permissionCard(owner, kind, permissions) {
  const content = table(
    [
      owner.user
        ? { title: t("Virtual host"), look: "name", cell: ({ vhost }) => link(href(["vhosts", vhost]), vhost) }
        : { title: t("User"), look: "name", cell: ({ user }) => link(href(["users", user]), user) },
      isOfTopics(kind) && { title: t("Exchange"), cell: (row) => row.exchange },
      ...kind.rights.map((right) => ({
        title: RIGHTS[right],
        cell: (/** @type {Api.Permission} */ row) => (row[right] ? code(row[right]) : faint(t("nothing"))),
      })),
      {
        title: t("Actions"),
        look: "control",
        cell: (row) => [
          button(t("Change"), () => askToGrant(kind, row)),
          button(t("Revoke"), () => askToRevoke(kind, row)),
        ],
      },
    ],
    permissions,
    {
      key: ({ user, vhost, exchange }) => JSON.stringify([user, vhost, exchange]),
      empty: emptyState(t("None yet"), kind.whenEmpty),
    },
  );
  return card(
    kind.title,
    content,
    button([icon("add"), t("Grant")], () => askToGrant(kind, owner)),
  );
}

/** Gives their view. @param {Owner} owner */
export async function loadPermissions(owner) {
  const route = owner.user === undefined ? ["vhosts", owner.vhost] : ["users", owner.user];
  const found = await Promise.all(KINDS.map((kind) => get([...route, kind.route])));
  return () => KINDS.map((kind, index) => permissionCard(owner, kind, found[index]));
}
