// All that needs attention, for when the overview has no room for it.

import { page } from "../app/live.js";
import { scoped } from "../app/session.js";
import { allIsWell, findingsView } from "../parts/findings.js";
import { heading } from "../ui/layout.js";
import { listFrame, loadList } from "../ui/list.js";
import { t } from "../ui/text.js";

export function attentionPage() {
  const title = t("Needs attention");
  return page({
    title,
    load: () => loadList(scoped("attention")),
    view: (findings) => [heading(title), listFrame(findings, findingsView(findings.items), allIsWell())],
  });
}
