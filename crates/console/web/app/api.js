// Requests to the HTTP API.

import { Mistake } from "../ui/mistake.js";
import { json } from "../ui/parse.js";
import { t } from "../ui/text.js";
import { queryString } from "./address.js";
import { explain } from "./reasons.js";

/** @import { Query } from "./address.js" */

/** For the start of an answer, and for the rest of it. */
const TIMEOUTS_MS = { head: 10_000, body: 60_000 };

export class Refusal extends Mistake {
  /** @param {number} status 0 if the broker did not answer. @param {Api.Problem} problem */
  constructor(status, { error, reason }) {
    const { text, ...place } = explain(reason);
    super(text, place);
    this.status = status;
    this.kind = error;
    this.reason = reason;
  }

  /** The answer is lost, so a change may have been made all the same. 502 and 504 are a proxy's. */
  get isUncertain() {
    return [0, 502, 504].includes(this.status) || this.reason.startsWith("the cluster's leader has changed");
  }
}

/** The session's token, and what to do when the broker no longer knows it. */
export const credentials = { token: "", isRenewing: false, onEnded: () => {} };

/**
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {unknown} [body]
 * @property {Record<string, string>} [headers]
 * @property {"quick" | "slow" | "change"} [nature] Only a quick request times out. Giving up on a change would not
 *   undo it, and would lose the messages that a get has taken.
 */

/** @param {string} url @param {RequestInit} init @param {NonNullable<Options["nature"]>} nature */
async function exchange(url, init, nature) {
  const limit = new AbortController();
  const abortIn = (/** @type {number} */ ms) => (nature === "quick" ? setTimeout(() => limit.abort(), ms) : 0);
  let timer = abortIn(TIMEOUTS_MS.head);
  try {
    const response = await fetch(url, { ...init, signal: limit.signal });
    clearTimeout(timer);
    timer = abortIn(TIMEOUTS_MS.body);
    return { response, content: await response.blob() };
  } catch {
    const reason =
      nature === "change"
        ? t("The broker does not answer. The action may or may not have been carried out.")
        : t("The broker does not answer.");
    throw new Refusal(0, { error: "", reason });
  } finally {
    clearTimeout(timer);
  }
}

/** A proxy's error page is not JSON. @param {string} text @param {number} status @returns {Api.Problem} */
function problemIn(text, status) {
  try {
    const { error, reason } = JSON.parse(text);
    if (typeof reason === "string") return { error, reason };
  } catch {
    // It is described by its status.
  }
  return { error: "", reason: `HTTP ${status}` };
}

/** @param {string} method @param {string[]} segments @param {Options} [options] */
async function request(method, segments, options = {}) {
  const { query = {}, body, headers, nature = method === "GET" ? "quick" : "change" } = options;
  // A browser would resolve such a segment, and so ask for something else.
  if (segments.some((segment) => /^\.{0,2}$/.test(segment))) {
    throw new Refusal(400, { error: "", reason: t("A browser cannot ask for an empty name, “.” or “..”.") });
  }
  const [isJson, { token }] = [body !== undefined && !(body instanceof Blob), credentials];
  const init = {
    method,
    headers: { "X-CSRF-Token": token || "-", ...(isJson && { "Content-Type": "application/json" }), ...headers },
    body: isJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
  };
  const url = `api/${segments.map(encodeURIComponent).join("/")}${queryString(query)}`;
  const { response, content } = await exchange(url, init, nature);
  if (response.ok) return { content, tag: response.headers.get("ETag") };
  const problem = problemIn(await content.text(), response.status);
  // A request of the session before says nothing about this one.
  if (problem.error === "no_session" && token === credentials.token && !credentials.isRenewing) credentials.onEnded();
  throw new Refusal(response.status, problem);
}

/** @param {string} method @param {string[]} segments @param {Options} [options] @returns {Promise<any>} */
export async function send(method, segments, options) {
  const text = await (await request(method, segments, options)).content.text();
  return text ? json(text) : undefined;
}

/** The exact bytes of an export. @param {string} method @param {string[]} segments @param {Options} [options] */
export async function fetchFile(method, segments, options) {
  return (await request(method, segments, { ...options, nature: "slow" })).content;
}

/** The headers of a change that must not replace anything. */
export const ABSENT = { "If-None-Match": "*" };

/**
 * An object, and the headers of a change that holds only if the object is still so.
 * @param {string[]} segments @param {Query} [query] @returns {Promise<{ value: any, unchanged: Record<string, string> }>}
 */
export async function read(segments, query) {
  const { content, tag } = await request("GET", segments, { query });
  // A proxy may have removed the tag.
  return { value: json(await content.text()), unchanged: { "If-Match": tag ?? "*" } };
}

/** As `read`, for an object that need not exist. @param {string[]} segments */
export async function readIfAny(segments) {
  return (await optional(read(segments))) ?? { value: undefined, unchanged: ABSENT };
}

/** @param {string[]} segments @param {Query} [query] */
export const get = (segments, query) => send("GET", segments, { query });
/** A POST that changes nothing. @param {string[]} segments @param {unknown} body */
export const ask = (segments, body) => send("POST", segments, { body, nature: "quick" });
/** @param {string[]} segments @param {unknown} [body] */
export const post = (segments, body) => send("POST", segments, { body });
/** @param {string[]} segments @param {unknown} body @param {Options} [options] */
export const put = (segments, body, options) => send("PUT", segments, { ...options, body });
/** @param {string[]} segments @param {Options} [options] */
export const remove = (segments, options) => send("DELETE", segments, options);

/** Undefined for what does not exist. @template T @param {Promise<T>} answer @param {number[]} statuses That mean so. */
export function optional(answer, statuses = [404]) {
  return answer.catch((error) => {
    if (error instanceof Refusal && statuses.includes(error.status)) return undefined;
    throw error;
  });
}
