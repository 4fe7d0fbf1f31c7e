// A passing sentence on what has just been done.

import { redraw } from "../app/screen.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Tone } from "./layout.js" */

const SHOWN_MS = 8000;

/** @type {{ text: string, tone: Tone } | undefined} */
let shown;
let timer = 0;

/** @param {string} text @param {Tone} [tone] */
export function toast(text, tone = "good") {
  shown = { text, tone };
  clearTimeout(timer);
  timer = setTimeout(() => {
    shown = undefined;
    redraw();
  }, SHOWN_MS);
  redraw();
}

/** The region is always there, or a screen reader would miss the first sentence. */
export function toastView() {
  return h(
    "div.toasts",
    { role: "status" },
    shown && h("p.toast", { class: shown.tone }, icon(shown.tone), shown.text),
  );
}
