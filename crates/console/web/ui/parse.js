// What people type into a field, as the value that the API takes. A mistake throws, and names the field.

import { TIME_UNITS } from "./format.js";
import { t } from "./text.js";

/** @type {Record<string, string>} */
const LONG_UNITS = { sec: "s", second: "s", min: "m", minute: "m", hr: "h", hour: "h", day: "d" };

/** Full-width digits and capitals count as the usual ones. @param {string} text */
const tidy = (text) => text.normalize("NFKC").trim().toLowerCase();

/** @param {string} text @param {string} field */
export function wholeNumber(text, field) {
  const digits = tidy(text).replace(/^-?\d{1,3}([, _]\d{3})+$/, (grouped) => grouped.replace(/[, _]/g, ""));
  if (/^-?\d+$/.test(digits) && Number.isSafeInteger(Number(digits))) return Number(digits);
  throw new Error(t("{field}: “{text}” is not a whole number.", { field, text }));
}

/** @param {string} text @param {string} field */
export function positiveNumber(text, field) {
  const number = wholeNumber(text, field);
  if (number > 0) return number;
  throw new Error(t("{field} takes {what}.", { field, what: t("a whole number of 1 or more") }));
}

/** @param {string} text @param {string} field */
export function anyNumber(text, field) {
  const digits = tidy(text);
  if (/^-?(0|[1-9]\d*)(\.\d+)?$/.test(digits)) return JSON.rawJSON?.(digits) ?? Number(digits);
  throw new Error(t("{field}: “{text}” is not a number.", { field, text }));
}

/** @param {string} text @param {(unit: string) => number | undefined} sizeOf */
function quantity(text, sizeOf) {
  const [, amount, unit = "?"] = tidy(text).match(/^(\d+(?:\.\d+)?)\s*([a-z]*)$/) ?? [];
  return Math.round(Number(amount) * (sizeOf(unit) ?? NaN));
}

/** A bare number is milliseconds. @param {string} text @param {string} field */
export function milliseconds(text, field) {
  const ms = quantity(text, (unit) => new Map(TIME_UNITS).get(LONG_UNITS[unit.replace(/s$/, "")] ?? (unit || "ms")));
  if (Number.isSafeInteger(ms)) return ms;
  throw new Error(t("{field}: “{text}” is not a duration such as 500ms, 30s, 5m, 2h or 7d.", { field, text }));
}

/** @param {string} text @param {string} field */
export function byteCount(text, field) {
  const count = quantity(text, (unit) => {
    const [, prefix, binary] = unit.match(/^(?:([kmgt])(i?))?b?$/) ?? [unit, "?"];
    const power = prefix ? "kmgt".indexOf(prefix) + 1 || NaN : 0;
    return (binary ? 1024 : 1000) ** power;
  });
  if (Number.isSafeInteger(count)) return count;
  throw new Error(t("{field}: “{text}” is not a size such as 500, 10MB or 2GiB.", { field, text }));
}

/** Whole numbers too long for a float keep their digits, where the browser can. @param {string} text */
export function json(text) {
  /** @param {string} _ @param {unknown} value @param {{ source?: string }} [context] */
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source ? JSON.rawJSON?.(context.source) : value;
  return JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);
}
