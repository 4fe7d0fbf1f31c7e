// The one modal dialog, for a question or a short form.

import { Refusal } from "../app/api.js";
import { refresh } from "../app/live.js";
import { redraw } from "../app/screen.js";
import { whichVhost } from "../app/session.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { Form } from "./form.js";
import { notice } from "./layout.js";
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
 * @property {string | false} [cancel] The label of the other button, or false for none.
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
    // A question that has led to another has changed nothing yet.
    if (location.hash === address && opened === number) await refresh();
  });
  shown = { question, form, number };
  redraw();
}

/** @param {Question} question */
export const isOpen = (question) => shown?.question === question;

/**
 * Opens a question that needs figures first. If the broker then finds them out of date, it is prepared and asked again.
 * @param {(refusal?: Refusal) => Promise<Question>} prepare @param {Refusal} [refusal] Of the answer before.
 */
export async function askWithFigures(prepare, refusal) {
  const address = location.hash;
  const question = await prepare(refusal);
  if (location.hash !== address) return;
  /** @param {Values} values */
  const submit = (values) =>
    question.submit(values).catch(async (error) => {
      const isOutdated = error instanceof Refusal && error.status === 412 && !error.fieldIn(values);
      if (!isOutdated || !isOpen(asked)) throw error;
      await askWithFigures(prepare, error).catch((other) => Promise.reject(other.status === 404 ? error : other));
    });
  const body = () => [
    refusal && notice("warning", t("Nothing was done."), " ", refusal.message, " ", t("This is how it stands now.")),
    question.body(),
  ];
  const asked = { ...question, body, submit };
  openDialog(asked);
}

/** As `askWithFigures`, for a button, which has no form to show a failure in. @param {Parameters<typeof askWithFigures>[0]} prepare */
export function prepareDialog(prepare) {
  return askWithFigures(prepare).catch((error) => toast(error.message, "critical"));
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
  const { title, vhost, body, action, cancel = t("Cancel"), isDangerous, isWide } = question;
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
  const others =
    cancel !== false &&
    button(form.isOverdue ? t("Close") : cancel, () => form.expectsAnswer || closeDialog(), {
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
