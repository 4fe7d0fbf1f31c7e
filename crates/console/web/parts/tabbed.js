// A page about one object, with a tab for each view of it.

import { Refusal } from "../app/api.js";
import { page } from "../app/live.js";
import { h } from "../ui/dom.js";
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
 * @typedef {object} Entry
 * @property {string} name
 * @property {string} label
 * @property {() => Tab<Subject>} make
 * @property {(subject: Subject) => boolean} [isShown]
 * @property {(subject: Subject) => Child} [obstacle] Why the user cannot use it. Its address then shows this.
 */

/**
 * @template Subject
 * @param {object} parts
 * @param {string} parts.title
 * @param {() => Promise<Subject>} parts.load
 * @param {(subject: Subject) => Child} parts.heading
 * @param {Entry<Subject>[]} parts.entries
 * @param {string} parts.opened
 * @param {(tab: string) => string} parts.hrefOf
 */
export function tabbedPage({ title, load, heading, entries, opened, hrefOf }) {
  const entry = entries.find(({ name }) => name === opened);
  const tab = entry?.make();
  return page({
    title,
    isStill: tab?.isStill,
    async load() {
      if (!tab) throw new Refusal(404, { error: "", reason: "" });
      const subject = await load();
      const obstacle = entry?.obstacle?.(subject);
      return {
        subject,
        content: obstacle ? () => notice("notice", obstacle) : await tab.load(subject).catch(withinTab),
      };
    },
    view: ({ subject, content }) => [
      heading(subject),
      tabs(
        entries
          .filter(
            ({ name, isShown, obstacle }) => (isShown?.(subject) ?? true) && (name === opened || !obstacle?.(subject)),
          )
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
    notice("warning", h("p", null, error.message), t("An administrator can change your tags and permissions."));
}

/** For a tab that loads nothing of its own. @template Subject @param {(subject: Subject) => Child} view @returns {Tab<Subject>} */
export function plainTab(view) {
  return { load: async (subject) => () => view(subject) };
}
