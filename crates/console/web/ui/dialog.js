// The one modal dialog, for a question or a short form.

import { Refusal } from "../app/api.js";
import { refresh } from "../app/live.js";
import { redraw } from "../app/screen.js";
import { whichVhost } from "../app/session.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { Form, refill, Values } from "./form.js";
import { notice } from "./layout.js";
import { Mistake } from "./mistake.js";
import { t } from "./text.js";
import { toast } from "./toast.js";

/**
 * @import { Child } from "./dom.js"
 * @typedef {object} Question
 * @property {string} title
 * @property {string} [vhost] In which it acts.
 * @property {() => Child} body
 * @property {string} action
 * @property {string | false} [cancel] The label of the other button, or false for none.
 * @property {boolean} [isDangerous] Then the focus starts on Cancel.
 * @property {boolean} [isWide]
 * @property {boolean} [outlastsSession] If the session ends, it returns as it was once the same user has logged in.
 * @property {{ question: Question, typed: Values }} [earlier] The form that has led to it. Back returns there, and so
 *   does a refusal that is about one of its fields.
 * @property {Question} [ifUnanswered] Takes its place if the answer is lost, so that the request is not sent twice.
 * @property {(values: Values) => Promise<string | void>} submit May give a sentence on what was done.
 */

/** @type {{ question: Question, form: Form, number: number, typed?: Values, mistake?: Mistake } | undefined} */
let shown;
/** @type {{ user: string, question: Question, number: number, typed: Values } | undefined} */
let suspended;
let opened = 0;

const formElement = () => /** @type {HTMLFormElement} */ (document.querySelector("dialog form"));

/** The login page tells of a session that has ended. @param {Error} error */
function report(error) {
  if (!(error instanceof Refusal && error.kind === "no_session")) toast(error.message, "critical");
}

/** Opens the question that this failure leads to, or else throws it. @param {Question} question @param {Error} error */
function leadOn({ ifUnanswered, earlier }, error) {
  if (ifUnanswered && error instanceof Refusal && error.isUncertain) return openDialog(ifUnanswered);
  if (!(earlier && error instanceof Mistake && error.fieldIn(earlier.typed))) throw error;
  openDialog(earlier.question, earlier.typed, error);
}

/** @param {Question} question @param {Values} [typed] When it was last shown. @param {Mistake} [mistake] In that. */
export function openDialog(question, typed, mistake) {
  const number = ++opened;
  closeDialog();
  const form = new Form(async (values) => {
    const address = location.hash;
    const done = await question.submit(values).catch((error) => {
      if (shown?.number === number) return leadOn(question, error);
      report(error);
      throw error;
    });
    if (shown?.number === number) closeDialog();
    if (suspended?.number === number) suspended = undefined;
    if (done) toast(done);
    // A question that has led to another has changed nothing yet.
    if (location.hash === address && opened === number) await refresh();
  });
  shown = { question, form, number, typed, mistake };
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
  return askWithFigures(prepare).catch(report);
}

export function closeDialog() {
  // The browser then gives the focus back to where it was.
  document.querySelector("dialog")?.close();
  shown = undefined;
  redraw();
}

/** For the end of a session. @param {string} user */
export function suspendDialog(user) {
  suspended = shown?.question.outlastsSession
    ? { user, question: shown.question, number: shown.number, typed: new Values(formElement()) }
    : undefined;
  closeDialog();
}

/** Another user must not see what was typed. @param {string} user Who has logged in. */
export function resumeDialog(user) {
  if (suspended?.user === user) openDialog(suspended.question, suspended.typed);
  suspended = undefined;
}

export function dialogView() {
  if (!shown) return undefined;
  const { question, form, number, typed, mistake } = shown;
  const { title, vhost, body, action, cancel = t("Cancel"), isDangerous, isWide, earlier } = question;
  const props = {
    key: number,
    class: isWide && "wide",
    "aria-labelledby": "dialog-title",
    mount(/** @type {HTMLDialogElement} */ dialog) {
      dialog.showModal();
      if (!typed) return;
      refill(formElement(), typed);
      if (mistake) form.complain(formElement(), typed, mistake);
    },
    // What has been sent goes on, so it must not seem cancelled.
    oncancel: (/** @type {Event} */ event) => {
      if (form.expectsAnswer) event.preventDefault();
    },
    onclose: () => shown?.number === number && closeDialog(),
  };
  const back =
    earlier &&
    !form.isOverdue &&
    button(t("Back"), () => form.expectsAnswer || openDialog(earlier.question, earlier.typed), {
      key: "back",
      "aria-disabled": form.expectsAnswer,
    });
  const leave =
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
  return h("dialog", props, form.view(content, { action, isDangerous, others: [leave, back] }));
}
