// Numbers, sizes and times as people read them.

import { h } from "./dom.js";
import { language, t } from "./text.js";

const whole = new Intl.NumberFormat(language, { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat(language, { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat(language, { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(language, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const utcCalendar = new Intl.DateTimeFormat(language, {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
  timeZone: "UTC",
});

/** Longest first. @type {[string, number][]} */
export const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
];

/** @param {number} value */
export const number = (value) => (Math.abs(value) < 100 ? tenths : whole).format(value);
/** @param {number} value */
export const compact = (value) => short.format(value);
/** @param {number} value */
export const rate = (value) => t("{number}/s", { number: number(value) });
/** @param {number} share */
export const percent = (share) => `${whole.format(share * 100)}%`;
/** @param {number | string} time */
export const timeOfDay = (time) => clock.format(new Date(time));
/** @param {number | string} time */
export const dateAndTime = (time) => calendar.format(new Date(time));
/** @param {number | string} time */
export const utcDateAndTime = (time) => utcCalendar.format(new Date(time));

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return `${number(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Rounded to what matters. @param {number} ms */
export function duration(ms) {
  const [seconds, minutes, hours, days] = [1000, 60_000, 3_600_000, 86_400_000].map((unit) => Math.floor(ms / unit));
  if (days > 0) return t("{days} d {hours} h", { days, hours: hours % 24 });
  if (hours > 0) return t("{hours} h {minutes} min", { hours, minutes: minutes % 60 });
  if (minutes > 0) return t("{minutes} min {seconds} s", { minutes, seconds: seconds % 60 });
  return seconds > 0 ? t("{seconds} s", { seconds }) : t("{ms} ms", { ms: Math.max(0, Math.round(ms)) });
}

/** As it is typed: `90s`, `2h`. @param {number} ms */
export function exactDuration(ms) {
  const [unit, size] = TIME_UNITS.find(([, size]) => ms % size === 0 && ms >= size) ?? ["ms", 1];
  return `${ms / size}${unit}`;
}

/** How long ago, or how soon. @param {number | string} time */
export function relative(time) {
  const ahead = new Date(time).getTime() - Date.now();
  const words = { time: duration(Math.abs(ahead)) };
  const text = Math.abs(ahead) < 1000 ? t("just now") : ahead > 0 ? t("in {time}", words) : t("{time} ago", words);
  return h("time", { datetime: new Date(time).toISOString(), title: dateAndTime(time) }, text);
}

/** A value of a field table. @param {unknown} value */
export function plain(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}
