// The permissions of one user, or in one virtual host.

import { href } from "../../app/address.js";
import { get, put, readIfAny, remove } from "../../app/api.js";
import { link, vhostField } from "../../parts/links.js";
import { button, field, input } from "../../ui/controls.js";
import { askWithFigures, openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { card, code, emptyState, facts, faint } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/**
 * @import { Question } from "../../ui/dialog.js"
 * @import { Values } from "../../ui/form.js"
 * @typedef {Pick<Api.Permission, "user" | "vhost" | "exchange">} Place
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

/** @param {Kind} kind @param {Place} place */
const routeOf = (kind, { vhost, user }) => [kind.route, vhost, user];
/** @param {Kind} kind @param {Partial<Place>} place */
const titleOf = (kind, { user, vhost, exchange }) =>
  `${kind.title}: ${[user, vhost, exchange].filter(Boolean).join(" · ")}`;
/** @param {string} [pattern] */
const patternView = (pattern) => (pattern ? code(pattern) : faint(t("nothing")));

/** A user's topic permissions in one virtual host share a route and a version. @param {Kind} kind @param {Place} place */
async function readPermission(kind, place) {
  const { value, unchanged } = await readIfAny(routeOf(kind, place));
  /** @type {Api.Permission | undefined} */
  const held = [value ?? []].flat().find(({ exchange }) => exchange === place.exchange);
  return { held, unchanged };
}

/** @param {Kind} kind @param {Place} place */
async function readExisting(kind, place) {
  const { held, unchanged } = await readPermission(kind, place);
  if (!held) throw new Error(t("Someone has deleted it meanwhile."));
  return { held, unchanged };
}

/** @param {Kind} kind @param {Api.Permission} [held] */
function rightsFields(kind, held) {
  return [
    kind.rights.map((right) => field(RIGHTS[right], input(right, { value: held?.[right] ?? ".*" }))),
    h("p.help", null, kind.help),
  ];
}

/** @param {Kind} kind @param {Place} place @param {Values} values @param {Record<string, string>} headers */
async function save(kind, place, values, headers) {
  const rights = Object.fromEntries(kind.rights.map((right) => [right, values.exact(right)]));
  await put(routeOf(kind, place), { ...rights, exchange: place.exchange }, { headers });
  return t("The permission is saved.");
}

/** @param {Kind} kind @param {Place} place @param {Values} values @returns {Promise<Question>} */
async function replacement(kind, place, values) {
  const { held, unchanged } = await readExisting(kind, place);
  return {
    title: t("Replace the permission that {user} has?", { user: place.user }),
    vhost: place.vhost,
    action: t("Replace"),
    isDangerous: true,
    body: () =>
      facts(
        kind.rights.map((right) => [
          RIGHTS[right],
          [patternView(held[right]), " → ", patternView(values.exact(right))],
        ]),
      ),
    submit: () => save(kind, place, values, unchanged),
  };
}

/** @param {Kind} kind @param {Owner} owner */
function askToGrant(kind, { user, vhost }) {
  openDialog({
    title: titleOf(kind, { user, vhost }),
    action: t("Save"),
    body: () => [
      !user && field(t("User"), input("user", { required: true })),
      !vhost && vhostField(),
      isOfTopics(kind) && field(t("Exchange"), input("exchange", { required: true })),
      rightsFields(kind),
    ],
    async submit(values) {
      const place = {
        user: user ?? values.text("user"),
        vhost: vhost ?? values.exact("vhost"),
        exchange: isOfTopics(kind) ? values.text("exchange") : undefined,
      };
      const { held, unchanged } = await readPermission(kind, place);
      return held ? askWithFigures(() => replacement(kind, place, values)) : save(kind, place, values, unchanged);
    },
  });
}

/** @param {Kind} kind @param {Place} place */
function askToChange(kind, place) {
  return prepareDialog(async () => {
    const { held, unchanged } = await readExisting(kind, place);
    return {
      title: titleOf(kind, place),
      action: t("Save"),
      body: () => rightsFields(kind, held),
      submit: (values) => save(kind, place, values, unchanged),
    };
  });
}

/** @param {Kind} kind @param {Place} place */
function askToRevoke(kind, place) {
  const { user, vhost, exchange } = place;
  return prepareDialog(async () => {
    const { held, unchanged } = await readExisting(kind, place);
    return {
      title: t("Revoke this permission of {user}?", { user }),
      action: t("Revoke"),
      isDangerous: true,
      body: () => [
        facts(kind.rights.map((right) => [RIGHTS[right], patternView(held[right])])),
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
      ],
      async submit() {
        await remove([...routeOf(kind, place), ...(isOfTopics(kind) ? [exchange ?? ""] : [])], { headers: unchanged });
        return t("The permission is revoked.");
      },
    };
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
        cell: (/** @type {Api.Permission} */ row) => patternView(row[right]),
      })),
      {
        title: t("Actions"),
        look: "control",
        cell: (row) => [
          button(t("Change"), () => askToChange(kind, row)),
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
