// Line drawings on a grid of 16.

import { h } from "./dom.js";

const PATHS = {
  overview: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  queue: "M1.5 4.5h13v7h-13zM5.5 4.5v7M9 4.5v7",
  exchange: "M8 1.5 14.5 8 8 14.5 1.5 8zM6 8h4",
  routing: "M1.5 6.5h3v3h-3zM11.5 2h3v3h-3zM11.5 11h3v3h-3zM4.5 8H8m3.5-4.5H8v9h3.5",
  reconcile: "m1.5 4.5 1.5 1.5 2.5-3M8 4.5h6.5m-13 7L3 13l2.5-3M8 11.5h6.5",
  connection: "M5.5 1.5v3m5-3v3m-7 0h9v3a4.5 4.5 0 0 1-9 0zM8 12v2.5",
  channel: "M2 5h12l-2.5-2.5M14 11H2l2.5 2.5",
  consumer: "M8 1.5v8m-3-3 3 3 3-3M2 10v4h12v-4",
  device: "M3 9h10v5H3zM8 9V6M5.5 4.5a3.5 3.5 0 0 1 5 0M3.5 2.8a6.5 6.5 0 0 1 9 0",
  policy: "M8 1.5 13.5 3.5v4c0 3.5-2.5 6-5.5 7-3-1-5.5-3.5-5.5-7v-4z",
  webhook: "M14.5 1.5 1.5 7l5 2.5L9 14.5zM14.5 1.5l-8 8",
  link: "M1.5 5.5h4v5h-4zM10.5 5.5h4v5h-4zM5.5 8h5",
  user: "M8 8a3 3 0 1 0 0-6 3 3 0 0 0 0 6zm-5.5 6.5c.5-2.5 2.5-4 5.5-4s5 1.5 5.5 4",
  vhost: "M8 2l6.5 3.5L8 9 1.5 5.5zM1.5 10 8 13.5 14.5 10",
  file: "M3 1.5h6.5L13 5v9.5H3zM9 1.5v4h4",
  node: "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.5M4.5 11.25h.5",
  code: "M5 4 1.5 8 5 12m6-8 3.5 4-3.5 4",
  sliders: "M2 4.5h12M2 11.5h12M5.5 2.5v4m5 3v4",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14m-3-3 3 3-3 3",
  search: "M7 12A5 5 0 1 0 7 2a5 5 0 0 0 0 10zm3.5-1.5L14 14",
  repair: "M10.5 1.7a4 4 0 0 0-4.2 5.5L1.8 11.7l2.5 2.5 4.5-4.5a4 4 0 0 0 5.5-4.2l-2.5 2-2-.8-.8-2z",
  audit: "M3 1.5h10v13H3zM5.5 5h5m-5 3h5m-5 3h3",
  menu: "M2 4h12M2 8h12M2 12h12",
  add: "M8 3v10M3 8h10",
  close: "m4 4 8 8m0-8-8 8",
  next: "m6 3.5 4.5 4.5L6 12.5",
  good: "M8 14.5a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13zM5 8l2.2 2.2L11 6",
  notice: "M8 14.5a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13zM8 7.5v3.5M8 5v.1",
  warning: "M8 2 15 14H1zM8 6.5v3.5m0 2v.1",
  critical: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM8 4.8v4m0 2.3v.1",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: PATHS[name] }));
}
