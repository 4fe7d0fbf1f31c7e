// Loading the open page, and keeping it fresh.

import { Refusal } from "./api.js";
import { preference } from "./preferences.js";
import { redraw } from "./screen.js";

/**
 * A page is made anew for each path, and keeps its own state while only the query changes.
 * @import { Child } from "../ui/dom.js"
 * @typedef {{ title: string, load: () => Promise<() => Child>, isStill: boolean }} Page
 */

/**
 * @template Data
 * @param {{ title: string, load: () => Promise<Data>, view: (data: Data) => Child, isStill?: boolean }} parts
 *   A still page is not refreshed by the clock.
 * @returns {Page}
 */
export function page({ title, load, view, isStill = false }) {
  return { title, isStill, load: () => load().then((data) => () => view(data)) };
}

/** `view` is that of the last load that worked. @type {{ page?: Page, view?: () => Child, error?: Error, loadedAt: number }} */
export const live = { loadedAt: 0 };

/** The last load has failed, so the page shows what was, and must not say what is. */
export const isStale = () => Boolean(live.error);

let latestLoad = 0;
let timer = 0;

/** @param {Page | undefined} opened */
export function open(opened) {
  Object.assign(live, { page: opened, view: undefined, error: undefined });
  redraw();
  return refresh();
}

export async function refresh() {
  const [{ page }, load] = [live, ++latestLoad];
  clearTimeout(timer);
  if (!page) return;
  const outcome = await page.load().then(
    (view) => ({ view, error: undefined, loadedAt: Date.now() }),
    (error) => ({ error, view: isPassing(error) ? live.view : undefined }),
  );
  if (load !== latestLoad) return;
  Object.assign(live, outcome);
  redraw();
  const seconds = Number(preference("refresh"));
  if (seconds > 0 && (!page.isStill || isPassing(live.error))) timer = setTimeout(refreshIfSeen, seconds * 1000);
}

/** After such an error the old figures stay, marked as old. @param {unknown} error */
export function isPassing(error) {
  return error instanceof Refusal && (error.status === 0 || error.status >= 500 || error.kind === "no_session");
}

function refreshIfSeen() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshIfSeen, { once: true });
  else refresh();
}
