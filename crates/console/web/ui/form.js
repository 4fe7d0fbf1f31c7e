// A form that sends once at a time, keeps what was typed, and shows a refusal beside its button.

import { redraw } from "../app/screen.js";
import { h } from "./dom.js";
import { notice } from "./layout.js";

/** @import { Child } from "./dom.js" */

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

  /** @param {string} name */
  file(name) {
    return /** @type {File} */ (this.get(name));
  }
}

export class Form {
  #submit;
  #isBusy = false;
  #error = "";

  /** @param {(values: Values) => Promise<unknown>} submit */
  constructor(submit) {
    this.#submit = submit;
  }

  get isBusy() {
    return this.#isBusy;
  }

  /** @param {SubmitEvent} event */
  async #send(event) {
    event.preventDefault();
    if (this.#isBusy) return;
    const values = new Values(/** @type {HTMLFormElement} */ (event.target));
    [this.#isBusy, this.#error] = [true, ""];
    redraw();
    await this.#submit(values).catch((error) => (this.#error = error.message));
    this.#isBusy = false;
    redraw();
  }

  /**
   * @param {Child} content
   * @param {{ action: string, isDangerous?: boolean, others?: Child, outcome?: Child, onchange?: (values: Values) => void }} parts
   */
  view(content, { action, isDangerous, others, outcome, onchange }) {
    // A disabled button would lose the focus.
    const send = { type: "submit", class: isDangerous ? "danger solid" : "primary", "aria-disabled": this.#isBusy };
    return h(
      "form.form",
      {
        onsubmit: (/** @type {SubmitEvent} */ event) => this.#send(event),
        onchange: (/** @type {Event} */ event) =>
          onchange?.(new Values(/** @type {HTMLFormElement} */ (event.currentTarget))),
      },
      content,
      h(
        "div.ending",
        null,
        this.#error ? notice("critical", this.#error) : outcome,
        h("div.actions", null, h("button.button", send, action), others),
      ),
    );
  }
}
