// Users: the list, and one.

import { go, href } from "../../app/address.js";
import { ABSENT, get, put, read, remove, send } from "../../app/api.js";
import { page } from "../../app/live.js";
import { changeOwnPassword, session } from "../../app/session.js";
import { link, trail } from "../../parts/links.js";
import { exclusiveLosses } from "../../parts/losses.js";
import { messageLimit } from "../../parts/message-limit.js";
import { button, checkbox, field, group, input } from "../../ui/controls.js";
import { openDialog, prepareDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { card, columns, facts, faint, heading, notice, padded, status } from "../../ui/layout.js";
import { list, loadList } from "../../ui/list.js";
import { Mistake } from "../../ui/mistake.js";
import { t } from "../../ui/text.js";
import { loadLimits } from "./limits.js";
import { loadPermissions } from "./permissions.js";

/**
 * @import { Refusal } from "../../app/api.js"
 * @import { Question } from "../../ui/dialog.js"
 */

const TAGS = new Map([
  ["management", t("May use the console and the API, in its own virtual hosts.")],
  ["policymaker", t("May also change policies and the settings of queues.")],
  ["monitoring", t("May also see every virtual host, connection and the node.")],
  ["administrator", t("May do everything.")],
]);

/** For a user who is about to lose that tag. @param {Api.User} user */
async function lastAdministratorWarning({ name, tags }) {
  if (!tags.includes("administrator")) return false;
  /** @type {Api.User[]} */
  const users = await get(["users"], { columns: "name,tags" });
  return (
    !users.some((other) => other.name !== name && other.tags.includes("administrator")) &&
    notice(
      "critical",
      t(
        "{name} is the last administrator. Accounts can then be managed only with leveret ctl, on the broker’s machine.",
        { name },
      ),
    )
  );
}

/** @param {Record<string, string>} headers @param {Api.User} [old] @returns {Question} */
function userQuestion(headers, old) {
  const tags = [...new Set([...TAGS.keys(), ...(old?.tags ?? [])])];
  const secret = { type: "password", autocomplete: "new-password" };
  const help = old
    ? t("Leave it empty to keep the old one.")
    : t("Leave it empty for a user who has only a certificate.");
  return {
    title: old ? t("Change {name}", { name: old.name }) : t("Add a user"),
    action: t("Save"),
    body: () => [
      !old && field(t("Name"), input("user", { required: true })),
      field(t("Password"), input("password", secret), { help }),
      field(t("The password again"), input("again", secret)),
      group(
        t("Tags"),
        tags.map((tag) =>
          checkbox(tag, { name: "tags", value: tag, checked: old?.tags.includes(tag) ?? false }, TAGS.get(tag)),
        ),
      ),
    ],
    async submit(values) {
      const [name, password] = [old?.name ?? values.text("user"), values.exact("password")];
      if (password !== values.exact("again")) throw new Mistake(t("The two passwords differ."), { fields: ["again"] });
      const body = { tags: values.getAll("tags"), ...(password && { password }) };
      // A PUT without a password would clear the old one.
      const change = () =>
        old ? send("PATCH", ["control", "users", name], { body, headers }) : put(["users", name], body, { headers });
      const submit = async () => {
        await (password && name === session.user?.name ? changeOwnPassword(password, change) : change());
        go(href(["users", name]));
        return t("“{name}” is saved.", { name });
      };
      const warning = old && !body.tags.includes("administrator") && (await lastAdministratorWarning(old));
      if (!warning) return submit();
      const title = t("Take the tag administrator from {name}?", { name });
      openDialog({ title, action: t("Take the tag"), isDangerous: true, body: () => warning, submit });
    },
  };
}

/** @param {string} name */
function askToChange(name) {
  return prepareDialog(async () => {
    const { value, unchanged } = await read(["users", name]);
    return userQuestion(unchanged, value);
  });
}

/** @param {string} name @param {Refusal} [refusal] @returns {Promise<Question>} */
async function deletionOf(name, refusal) {
  const { value: user, unchanged } = await read(["users", name]);
  const lastAdministrator = await lastAdministratorWarning(user);
  const losses = await exclusiveLosses(await get(["connections", "username", name], { columns: "name" }));
  const limit = messageLimit(losses.count, refusal);
  return {
    title: t("Delete the user {name}?", { name }),
    action: t("Delete"),
    isDangerous: true,
    body: () => [
      h("p", null, t("Its connections are closed, and their unacked messages go back to their queues.")),
      losses.warning,
      name === session.user?.name && notice("warning", t("This is you. You will be logged out.")),
      lastAdministrator,
      limit.view,
    ],
    async submit(values) {
      await remove(["users", name], { query: limit.query(values), headers: unchanged });
      go(href(["users"]));
      return t("“{name}” is deleted.", { name });
    },
  };
}

/** @param {Api.User} user */
const tagsView = ({ tags }) => tags.join(", ") || faint(t("none"));
/** @param {Api.User} user */
const passwordView = ({ password_hash }) => (password_hash ? t("Yes") : t("No"));

export function usersPage() {
  return page({
    title: t("Users"),
    /** @returns {Promise<[Api.Page<Api.User>, Api.Permission[]]>} */
    load: () => Promise.all([loadList(["users"], "tags"), get(["permissions"], { columns: "user,vhost" })]),
    view([users, permissions]) {
      const granted = Map.groupBy(permissions, ({ user }) => user);
      const vhosts = (/** @type {Api.User} */ { name }) =>
        granted
          .get(name)
          ?.map(({ vhost }) => vhost)
          .join(", ") ?? status("warning", t("No access"));
      return [
        heading(t("Users"), {
          actions: button([icon("add"), t("Add a user")], () => openDialog(userQuestion(ABSENT)), { class: "primary" }),
        }),
        list(
          users,
          [
            { title: t("Name"), field: "name", look: "name", cell: ({ name }) => link(href(["users", name]), name) },
            { title: t("Tags"), cell: tagsView },
            { title: t("Virtual hosts"), cell: vhosts },
            { title: t("Has a password"), cell: passwordView },
          ],
          { key: ({ name }) => name, empty: null },
        ),
      ];
    },
  });
}

/** @param {string} name */
export function userPage(name) {
  return page({
    title: name,
    load: () => Promise.all([get(["users", name]), loadLimits("user-limits", name), loadPermissions({ user: name })]),
    view: ([user, limits, permissions]) => [
      heading(name, {
        above: trail("users", t("Users")),
        actions: button(t("Delete"), () => prepareDialog((refusal) => deletionOf(name, refusal)), { class: "danger" }),
      }),
      columns(
        card(
          t("Account"),
          padded(
            facts([
              [t("Tags"), tagsView(user)],
              [t("Has a password"), passwordView(user)],
            ]),
          ),
          button(t("Change"), () => askToChange(name)),
        ),
        limits(),
      ),
      permissions(),
    ],
  });
}
