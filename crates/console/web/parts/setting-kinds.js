// The kinds of value that a setting takes: how each is read from a field, and written into one.

import { exchangeName } from "../app/address.js";
import { bytes, exactDuration, number, plain } from "../ui/format.js";
import { anyNumber, byteCount, milliseconds, wholeNumber } from "../ui/parse.js";
import { t } from "../ui/text.js";

/**
 * @typedef {object} Kind
 * @property {(text: string, field: string) => unknown} read
 * @property {(value: any) => string} write
 * @property {(value: any) => string} [show] If that differs from `write`.
 * @property {string} takes In words, for a refusal.
 * @property {string[]} [options]
 */

/** A value may also be text, or too long for a float. @param {(value: number) => string} format */
const ifNumber = (format) => (/** @type {unknown} */ value) =>
  typeof value === "number" ? format(value) : plain(value);
const writeDuration = ifNumber(exactDuration);

/** @type {Kind} */
export const TEXT = { read: (text) => text, write: plain, takes: t("text of up to 255 bytes") };
/** @type {Kind} */
export const WHOLE = {
  read: wholeNumber,
  write: plain,
  show: ifNumber(number),
  takes: t("a whole number of 0 or more"),
};
/** @type {Kind} */
export const FACTOR = { read: anyNumber, write: plain, takes: t("a number of 1 or more") };
/** @type {Kind} */
export const SIZE = {
  read: byteCount,
  write: plain,
  show: ifNumber(bytes),
  takes: t("a size such as 500, 10MB or 2GiB"),
};
/** @type {Kind} */
export const DURATION = { read: milliseconds, write: writeDuration, takes: t("a duration such as 30s, 5m or 2h") };
/** @type {Kind} */
export const FLAG = { read: (text) => text === "true", write: plain, options: ["true", "false"], takes: "true, false" };
/** An empty field sets nothing, so the default exchange goes by its name. @type {Kind} */
export const EXCHANGE = {
  read: (text) => (text === exchangeName("") ? "" : text),
  write: exchangeName,
  takes: t("the name of an exchange"),
};

/** The units of a stream's age, longest first. @type {[string, number][]} */
const AGE_UNITS = [
  ["D", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
];

/** It is sent as it is typed if the broker takes that, since clients must declare the same text. @type {Kind} */
export const AGE = {
  read(text, field) {
    if (/^\d+[YMDhms]?$/.test(text)) return text;
    const ms = Number(milliseconds(text, field));
    const [unit, size] = AGE_UNITS.find(([, size]) => ms % size === 0) ?? [];
    return size ? `${ms / size}${unit}` : text;
  },
  write: plain,
  takes: t("an age such as 30m, 12h, 7D or 1Y"),
};

/** @type {Kind} */
export const DURATIONS = {
  read(text, field) {
    const parts = text.split(/[,;，；、]|(?<=[a-z])\s+(?=\d)/i).filter((part) => part.trim());
    return parts.map((part) => exactDuration(milliseconds(part, field))).join(",");
  },
  write: (value) => [value].flat().map(writeDuration).join(","),
  takes: t("durations with commas between, such as 1m,5m,30m"),
};

/** @param {...string} options @returns {Kind} */
export const oneOf = (...options) => ({ ...TEXT, options, takes: options.join(", ") });
