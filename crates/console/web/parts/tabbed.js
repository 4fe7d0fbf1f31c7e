// A page about one object, with a tab for each view of it.

import { Refusal } from "../app/api.js";
import { page } from "../app/live.js";
import { notice, tabs } from "../ui/layout.js";
import { t } from "../ui/text.js";

/** @import { Child } from "../ui/dom.js" */

/**
 * @template Subject
 * @typedef {object} Tab
 * @property {(subject: Subject) => Promise<() => Child>} load
 * @property {boolean} [isStill]
 */

/**
 * @template Subject
 * @param {object} parts
 * @param {string} parts.title
 * @param {() => Promise<Subject>} parts.load
 * @param {(subject: Subject) => Child} parts.heading
 * @param {{ name: string, label: string, make: () => Tab<Subject>, isShown?: (subject: Subject) => boolean }[]} parts.entries
 * @param {string} parts.opened
 * @param {(tab: string) => string} parts.hrefOf
 */
export function tabbedPage({ title, load, heading, entries, opened, hrefOf }) {
  const tab = entries.find(({ name }) => name === opened)?.make();
  return page({
    title,
    isStill: tab?.isStill,
    async load() {
      if (!tab) throw new Refusal(404, { error: "", reason: "" });
      const subject = await load();
      return { subject, content: await tab.load(subject).catch(withinTab) };
    },
    view: ({ subject, content }) => [
      heading(subject),
      tabs(
        entries
          .filter(({ isShown }) => isShown?.(subject) ?? true)
          .map(({ name, label }) => ({ label, href: hrefOf(name), isOpen: name === opened })),
      ),
      content(),
    ],
  });
}

/** A user may see a queue, and yet not its messages. @param {unknown} error */
function withinTab(error) {
  if (!(error instanceof Refusal && error.kind === "not_authorised")) throw error;
  return () =>
    notice(
      "warning",
      t("The broker says: {reason}. An administrator can change your tags and permissions.", { reason: error.message }),
    );
}

/** For a tab that loads nothing of its own. @template Subject @param {(subject: Subject) => Child} view @returns {Tab<Subject>} */
export function plainTab(view) {
  return { load: async (subject) => () => view(subject) };
}
