// Line charts of the broker's samples. The lines stretch with the page, and the labels are text beside them.

import { adjust, current } from "../app/address.js";
import { prefer, preference } from "../app/preferences.js";
import { changing } from "../app/screen.js";
import { choice } from "./controls.js";
import { h, valueOf } from "./dom.js";
import { bytes, compact, number, rate, timeOfDay } from "./format.js";
import { card } from "./layout.js";
import { t } from "./text.js";

/** @typedef {{ label: string, now: number, points: { time: number, value: number }[] }} Line Its newest point is first. */

/** The seconds of a range, and of its step. Only the broker and virtual hosts have more than an hour. */
const RANGES = new Map([
  [60, 5],
  [600, 5],
  [3600, 60],
  [28_800, 600],
  [86_400, 1800],
]);
const HOUR = 3600;

/** The chart under the pointer, and how far across. @type {{ title: string, share: number } | undefined} */
let pointed;

export class Range {
  #offered;

  /** @param {"object" | "totals"} subject */
  constructor(subject) {
    this.#offered = [...RANGES.keys()].filter((seconds) => subject === "totals" || seconds <= HOUR);
  }

  get seconds() {
    const wished = Number(current().query.range ?? preference("range"));
    return this.#offered.findLast((seconds) => seconds <= wished) ?? this.#offered[0];
  }

  /** The parameters that ask for samples. */
  get query() {
    const families = ["lengths", "msg_rates", "data_rates", "node_stats"];
    const pair = (/** @type {string} */ family) => [
      [`${family}_age`, this.seconds],
      [`${family}_incr`, RANGES.get(this.seconds)],
    ];
    return Object.fromEntries(families.flatMap(pair));
  }

  choice() {
    /** @param {number} seconds */
    const label = (seconds) =>
      seconds < HOUR
        ? t(["Last minute", "Last {count} minutes"], { count: seconds / 60 })
        : t(["Last hour", "Last {count} hours"], { count: seconds / HOUR });
    /** @param {Event} event */
    const onchange = (event) => {
      prefer("range", valueOf(event));
      adjust({ range: valueOf(event) });
    };
    const options = this.#offered.map((seconds) => /** @type {[string, string]} */ ([String(seconds), label(seconds)]));
    return choice(options, { "aria-label": t("Range of the charts"), value: String(this.seconds), onchange });
  }
}

/** @param {string} label @param {number} now @param {Api.Details} details @returns {Line} */
export function level(label, now, { samples = [] }) {
  return { label, now, points: samples.map(({ sample, timestamp }) => ({ time: timestamp, value: sample })) };
}

/** The rate of one counter, or of the sum of several. @param {string} label @param {...Api.Details} parts @returns {Line} */
export function flow(label, ...parts) {
  const samples = parts[0].samples ?? [];
  const total = (/** @type {number} */ index) =>
    parts.reduce((sum, part) => sum + (part.samples?.[index].sample ?? 0), 0);
  const points = samples.slice(0, -1).map(({ timestamp }, index) => ({
    time: timestamp,
    value: (Math.max(0, total(index) - total(index + 1)) * 1000) / (timestamp - samples[index + 1].timestamp),
  }));
  return { label, now: parts.reduce((sum, part) => sum + part.rate, 0), points };
}

/** A round number at or above it, whose half is round too. @param {number} highest @param {number} base Of the unit. */
function ceiling(highest, base) {
  const unit = base ** Math.floor(Math.log(Math.max(1, highest)) / Math.log(base));
  const steps = [2, 4, 6, 8, 10, 16, 20, 30, 40, 60, 80, 100, 160, 200, 300, 400, 600, 800, base];
  return unit * (steps.find((step) => step * unit >= highest) ?? base);
}

/** @typedef {{ value: (value: number) => string, axis: (value: number) => string, base: number }} Unit */

/** @type {Unit} */
export const COUNT = { value: number, axis: compact, base: 1000 };
/** @type {Unit} */
export const RATE = { ...COUNT, value: rate };
/** @type {Unit} */
export const BYTES = { value: bytes, axis: bytes, base: 1024 };
/** @type {Unit} */
export const BYTE_RATE = { ...BYTES, value: (count) => t("{number}/s", { number: bytes(count) }) };

/** @param {string} title @param {Range} range @param {Unit} unit @param {Line[]} lines */
export function chart(title, range, unit, lines) {
  const span = range.seconds * 1000;
  const end = lines[0].points[0]?.time ?? Date.now();
  const top = ceiling(Math.max(0, ...lines.flatMap((line) => line.points.map((point) => point.value))), unit.base);
  const x = (/** @type {number} */ time) => (100 * (time - end + span)) / span;
  const wanted = pointed?.title === title ? end - span * (1 - pointed.share) : undefined;
  const index =
    wanted === undefined ? -1 : lines[0].points.findLastIndex((point, place) => place === 0 || point.time >= wanted);
  const pointedAt = lines[0].points[index]?.time;

  const drawn = lines.map(({ points }, order) => {
    const path = points
      .map(({ time, value }) => `${x(time).toFixed(2)},${(100 - (100 * value) / top).toFixed(2)}`)
      .join(" ");
    const area = order === 0 && points.length > 0 && `100,100 ${path} ${x(points[points.length - 1].time)},100`;
    return h(
      "g",
      { class: `series-${order}` },
      area && h("polygon", { points: area }),
      h("polyline", { points: path }),
    );
  });
  const plot = {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": title,
    onpointermove: changing((event) => {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      pointed = { title, share: (event.clientX - left) / width };
    }),
    onpointerleave: changing(() => (pointed = undefined)),
  };
  const legend = lines.map((line, order) =>
    h(
      "li",
      { class: `series-${order}` },
      line.label,
      h("strong", null, unit.value(line.points[index]?.value ?? line.now)),
    ),
  );
  const figure = h(
    "div.chart",
    null,
    h(
      "div.scale",
      { "aria-hidden": true },
      [1, 0.5, 0].map((share) => h("span", null, unit.axis(top * share))),
    ),
    h(
      "svg",
      plot,
      h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
      drawn.reverse(),
      pointedAt && h("path.cursor", { d: `M${x(pointedAt)} 0V100` }),
    ),
    h(
      "div.times",
      { "aria-hidden": true },
      [1, 0.5, 0].map((share) => h("span", null, timeOfDay(end - span * share))),
    ),
    h("ul.legend", null, legend),
  );
  return card(title, figure, pointedAt && h("span.faint", null, timeOfDay(pointedAt)));
}
