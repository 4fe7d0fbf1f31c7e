// A form that sends once at a time, keeps what was typed, and shows a refusal beside its field, or else its button.

import { redraw } from "../app/screen.js";
import { h } from "./dom.js";
import { notice } from "./layout.js";
import { Mistake } from "./mistake.js";
import { t } from "./text.js";

/** @import { Child } from "./dom.js" */

const OVERDUE_MS = 10_000;
const COMPLAINT_ID = "complaint";

/** What a form holds. */
export class Values extends FormData {
  /** As it was typed. @param {string} name */
  exact(name) {
    return String(this.get(name) ?? "");
  }

  /** @param {string} name */
  text(name) {
    return this.exact(name).trim();
  }

  /** What `parse` throws is shown beside the field. @template T @param {string} name @param {(text: string) => T} parse */
  read(name, parse) {
    try {
      return parse(this.text(name));
    } catch (error) {
      throw new Mistake(/** @type {Error} */ (error).message, { fields: [name] });
    }
  }

  /**
   * A copy in memory. A browser refuses to read a file that has changed since it was chosen, and in an upload
   * that would look like a failure of the network.
   * @param {string} name
   */
  async file(name) {
    const file = /** @type {File} */ (this.get(name));
    const bytes = await file.arrayBuffer().catch(() => {
      const message = t("{name} has changed or moved since you chose it. Choose it again.", { name: file.name });
      throw new Mistake(message, { fields: [name] });
    });
    return new File([bytes], file.name);
  }
}

/** The view, with the complaint under the control of that name. @param {Child} view @param {string} name @param {string} text @returns {Child} */
function withComplaint(view, name, text) {
  if (Array.isArray(view)) return view.map((child) => withComplaint(child, name, text));
  if (!view || typeof view !== "object") return view;
  if (view.props.name !== name) return { ...view, children: view.children.map((it) => withComplaint(it, name, text)) };
  const described = [COMPLAINT_ID, view.props["aria-describedby"]].filter(Boolean).join(" ");
  return [
    { ...view, props: { ...view.props, "aria-invalid": true, "aria-describedby": described } },
    h("p.complaint", { id: COMPLAINT_ID, role: "alert" }, text),
  ];
}

/** @param {HTMLFormElement} form @param {string} name */
function goToField(form, name) {
  const control = form.elements.namedItem(name);
  if (!(control instanceof HTMLElement)) return;
  control.closest("details")?.setAttribute("open", "");
  // Or choosing the same file again would keep the old one.
  if (control instanceof HTMLInputElement && control.type === "file") control.value = "";
  control.focus({ preventScroll: true });
  control.scrollIntoView({ block: "center" });
}

/** Puts back what was typed into an earlier showing of the same form. @param {HTMLFormElement} form @param {Values} typed */
export function refill(form, typed) {
  for (const [name, value] of typed) {
    const control = /** @type {HTMLInputElement | null} */ (form.elements.namedItem(name));
    if (!control || typeof value !== "string" || control.value === value) continue;
    control.value = value;
    control.closest("details")?.setAttribute("open", "");
  }
}

export class Form {
  #submit;
  /** @type {"idle" | "busy" | "overdue"} */
  #state = "idle";
  /** @type {{ text: string, field?: string } | undefined} */
  #error;

  /** @param {(values: Values) => Promise<unknown>} submit */
  constructor(submit) {
    this.#submit = submit;
  }

  /** It has been sent, and its answer is not overdue yet. */
  get expectsAnswer() {
    return this.#state === "busy";
  }

  get isOverdue() {
    return this.#state === "overdue";
  }

  /** @param {SubmitEvent} event */
  async #send(event) {
    event.preventDefault();
    if (this.#state !== "idle") return;
    const form = /** @type {HTMLFormElement} */ (event.target);
    const values = new Values(form);
    [this.#state, this.#error] = ["busy", undefined];
    redraw();
    const timer = setTimeout(() => {
      this.#state = "overdue";
      redraw();
    }, OVERDUE_MS);
    const error = await this.#submit(values).then(
      () => undefined,
      (error) => error,
    );
    clearTimeout(timer);
    this.#state = "idle";
    this.complain(form, values, error);
  }

  /** @param {HTMLFormElement} form @param {Values} values That were sent. @param {Error} [error] None clears it. */
  complain(form, values, error) {
    const field = error instanceof Mistake ? error.fieldIn(values) : undefined;
    this.#error = error && { text: error.message, field };
    redraw();
    if (field) goToField(form, field);
  }

  /**
   * @param {Child} content
   * @param {{ action: string, isDangerous?: boolean, others?: Child, outcome?: Child, onchange?: (values: Values) => void }} parts
   */
  view(content, { action, isDangerous, others, outcome, onchange }) {
    const [error, isSent] = [this.#error, this.#state !== "idle"];
    // A disabled button would lose the focus.
    const send = { type: "submit", class: isDangerous ? "danger solid" : "primary", "aria-disabled": isSent };
    return h(
      "form.form",
      {
        onsubmit: (/** @type {SubmitEvent} */ event) => this.#send(event),
        onchange: (/** @type {Event} */ event) =>
          onchange?.(new Values(/** @type {HTMLFormElement} */ (event.currentTarget))),
      },
      error?.field ? withComplaint(content, error.field, error.text) : content,
      h(
        "div.ending",
        null,
        this.isOverdue &&
          notice("warning", t("The broker has not answered yet. What you sent may still be carried out.")),
        error ? !error.field && notice("critical", error.text) : outcome,
        h("div.actions", null, h("button.button", send, action), others),
      ),
    );
  }
}
