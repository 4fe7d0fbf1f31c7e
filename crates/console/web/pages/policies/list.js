// Policies and operator policies.

import { href } from "../../app/address.js";
import { get } from "../../app/api.js";
import { page } from "../../app/live.js";
import { isInScope, vhostsToGovern } from "../../app/permissions.js";
import { has, scope, scoped } from "../../app/session.js";
import { link, namedKey, vhostColumn } from "../../parts/links.js";
import { definitionView } from "../../parts/settings.js";
import { addLink } from "../../ui/controls.js";
import { card, code, emptyState, heading } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/** @typedef {"policies" | "operator-policies"} Route */

/** @param {Route} route @param {Api.Policy[]} policies @param {string[]} editable Virtual hosts. @param {string} advice */
function policyTable(route, policies, editable, advice) {
  return table(
    [
      {
        title: t("Name"),
        look: "name",
        cell: ({ vhost, name }) => (editable.includes(vhost) ? link(href([route, vhost, name]), name) : name),
      },
      vhostColumn(),
      { title: t("Pattern"), cell: (row) => code(row.pattern) },
      { title: t("Applies to"), cell: (row) => row["apply-to"] },
      { title: t("Priority"), look: "number", cell: (row) => row.priority },
      { title: t("Settings"), cell: (row) => definitionView(row.definition) },
    ],
    policies,
    { key: namedKey, empty: emptyState(t("None yet"), advice) },
  );
}

/** The configuration can keep operator policies from administrators too. @param {Api.Overview} overview */
const mayOperate = (overview) => has("administrator") && overview.is_op_policy_updating_enabled;

export function policiesPage() {
  const add = (/** @type {Route} */ route, /** @type {string} */ label) =>
    addLink(label, href(["new", route], { vhost: scope() }));
  return page({
    title: t("Policies"),
    load: () =>
      Promise.all([
        get(scoped("policies")),
        get(scoped("operator-policies")),
        get(["overview"], { columns: "is_op_policy_updating_enabled" }),
      ]),
    view: ([policies, operators, overview]) => [
      heading(t("Policies"), { below: t("Of each kind, only the matching policy with the highest priority counts.") }),
      card(
        t("Policies"),
        policyTable(
          "policies",
          policies,
          vhostsToGovern(),
          t("A policy gives settings to every queue or exchange whose name matches its pattern."),
        ),
        isInScope(vhostsToGovern()) && add("policies", t("Add a policy")),
      ),
      card(
        t("Operator policies"),
        policyTable(
          "operator-policies",
          operators,
          mayOperate(overview) ? vhostsToGovern() : [],
          t("An operator policy sets limits that no argument or policy can raise."),
        ),
        mayOperate(overview) && add("operator-policies", t("Add an operator policy")),
      ),
    ],
  });
}
