// The one modal dialog, for a question or a short form.

import { refresh } from "../app/live.js";
import { redraw } from "../app/screen.js";
import { whichVhost } from "../app/session.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { Form } from "./form.js";
import { t } from "./text.js";
import { toast } from "./toast.js";

/**
 * @import { Child } from "./dom.js"
 * @import { Values } from "./form.js"
 * @typedef {object} Question
 * @property {string} title
 * @property {string} [vhost] In which it acts.
 * @property {() => Child} body
 * @property {string} action
 * @property {boolean} [isDangerous] Then the focus starts on Cancel.
 * @property {boolean} [isWide]
 * @property {(values: Values) => Promise<string | void>} submit May give a sentence on what was done.
 */

/** @type {{ question: Question, form: Form, number: number } | undefined} */
let shown;
let opened = 0;

/** @param {Question} question */
export function openDialog(question) {
  const number = ++opened;
  closeDialog();
  const form = new Form(async (values) => {
    const address = location.hash;
    const done = await question.submit(values).catch((error) => {
      if (shown?.number !== number) toast(error.message, "critical");
      throw error;
    });
    if (shown?.number === number) closeDialog();
    if (done) toast(done);
    if (location.hash === address) await refresh();
  });
  shown = { question, form, number };
  redraw();
}

/** For a question that needs figures first. @param {() => Promise<Question>} prepare */
export function prepareDialog(prepare) {
  const address = location.hash;
  return prepare().then(
    (question) => location.hash === address && openDialog(question),
    (error) => toast(error.message, "critical"),
  );
}

export function closeDialog() {
  // The browser then gives the focus back to where it was.
  document.querySelector("dialog")?.close();
  shown = undefined;
  redraw();
}

export function dialogView() {
  if (!shown) return undefined;
  const { question, form, number } = shown;
  const { title, vhost, body, action, isDangerous, isWide } = question;
  const props = {
    key: number,
    class: isWide && "wide",
    "aria-labelledby": "dialog-title",
    mount: (/** @type {HTMLDialogElement} */ dialog) => dialog.showModal(),
    // What has been sent goes on, so it must not seem cancelled.
    oncancel: (/** @type {Event} */ event) => {
      if (form.expectsAnswer) event.preventDefault();
    },
    onclose: () => shown?.number === number && closeDialog(),
  };
  const others = button(form.isOverdue ? t("Close") : t("Cancel"), () => form.expectsAnswer || closeDialog(), {
    autofocus: isDangerous,
    "aria-disabled": form.expectsAnswer,
  });
  const place = whichVhost(vhost);
  const content = [
    h("div", null, h("h2", { id: "dialog-title" }, title), place && h("p.faint", null, place)),
    h("div.body", null, body()),
  ];
  return h("dialog", props, form.view(content, { action, isDangerous, others }));
}
