// What a change of policy would do, to which queues and exchanges.

import { placeLink } from "../../parts/links.js";
import { hasRisks, risksView } from "../../parts/risks.js";
import { changesView } from "../../parts/settings.js";
import { h } from "../../ui/dom.js";
import { faint, notice } from "../../ui/layout.js";
import { counts, table } from "../../ui/table.js";
import { t } from "../../ui/text.js";

/** @param {Api.Affected} affected */
function governance({ policy_before: before, policy_after: after }) {
  return before === after
    ? t("Stays with {name}", { name: after ?? "" })
    : [faint(before ?? t("none")), " → ", after ?? t("none")];
}

/** @param {Api.PolicyPreview} preview */
export const isHarmful = (preview) => preview.losing_count > 0 || hasRisks(preview);

/** @param {string} vhost @param {Api.PolicyPreview} preview */
export function previewView(vhost, preview) {
  const { affected, affected_count: total, losing_count: losing, messages_at_risk: atRisk } = preview;
  return [
    losing > 0 &&
      notice("warning", t(["{count} of them loses a setting.", "{count} of them lose a setting."], { count: losing })),
    risksView(vhost, preview),
    table(
      [
        { title: t("Name"), look: "name", cell: (row) => placeLink(vhost, row) },
        { title: t("Policy"), cell: governance },
        { title: t("What changes"), cell: (row) => changesView(row.changes) },
        atRisk > 0 && counts(t("Messages at risk"), "messages_at_risk"),
      ],
      affected,
      { key: (row) => `${row.kind} ${row.name}` },
    ),
    total > affected.length &&
      h("p.help", null, t("These are the {count} of {total} that lose most.", { count: affected.length, total })),
  ];
}
