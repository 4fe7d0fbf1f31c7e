// The field that takes a place in a stream: an offset or a time.

import { Refusal } from "../../app/api.js";
import { field, input } from "../../ui/controls.js";
import { Mistake } from "../../ui/mistake.js";
import { t } from "../../ui/text.js";

const LOCAL_TIME = /^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?$/;

/** @param {string} label @param {string} value */
export function placeField(label, value) {
  return field(label, input("from", { value, required: true }), {
    help: t("An offset, first, next, -10 for the last ten, an age such as 1h, or a local time as in 2026-01-31 09:00."),
  });
}

/** The console shows local times and grouped digits, while the broker takes UTC and plain numbers. @param {string} text */
export function forBroker(text) {
  if (!LOCAL_TIME.test(text)) return /^-?\d{1,3}(,\d{3})+$/.test(text) ? text.replaceAll(",", "") : text;
  const time = new Date(text.length > 10 ? text.replace(" ", "T") : `${text}T00:00`);
  // A browser takes 31 February for a day in March. The broker refuses it.
  return time.getDate() === Number(text.slice(8, 10)) ? time.toISOString() : text;
}

/** Shows the broker's refusal of a place beside its field. @param {unknown} error @returns {never} */
export function blamePlace(error) {
  if (!(error instanceof Refusal)) throw error;
  const nearest = error.reason.match(/^the stream has no offset \d+; the nearest is (\d+)$/)?.[1];
  if (!nearest && !error.reason.includes("is no place in a stream")) throw error;
  const text = nearest
    ? t("The stream does not have this offset. The nearest is {nearest}.", { nearest })
    : t("This is neither an offset nor a time.");
  throw new Mistake(text, { fields: ["from"] });
}
