// Requests to the HTTP API.

import { json } from "../ui/parse.js";
import { t } from "../ui/text.js";
import { queryString } from "./address.js";

/** @import { Query } from "./address.js" */

export class Refusal extends Error {
  /** @param {number} status 0 if the broker did not answer. @param {Api.Problem} problem */
  constructor(status, { error, reason }) {
    super(reason);
    this.status = status;
    this.kind = error;
  }
}

/** The session's token, and what to do when the broker no longer knows it. */
export const credentials = { token: "", onEnded: () => {} };

/** @typedef {{ query?: Query, body?: unknown, headers?: Record<string, string> }} Options */

/** @param {string} method @param {string[]} segments @param {Options} [options] */
export async function request(method, segments, { query = {}, body, headers } = {}) {
  // A browser would resolve such a segment, and so ask for something else.
  if (segments.some((segment) => /^\.{0,2}$/.test(segment))) {
    throw new Refusal(400, { error: "", reason: t("A browser cannot ask for an empty name, “.” or “..”.") });
  }
  const isJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(`api/${segments.map(encodeURIComponent).join("/")}${queryString(query)}`, {
    method,
    headers: {
      "X-CSRF-Token": credentials.token || "-",
      ...(isJson && { "Content-Type": "application/json" }),
      ...headers,
    },
    body: isJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
  }).catch(() => {
    throw new Refusal(0, { error: "", reason: t("The broker does not answer.") });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: "", reason: `HTTP ${response.status}` }));
  if (problem.error === "no_session") credentials.onEnded();
  throw new Refusal(response.status, problem);
}

/** @param {string} method @param {string[]} segments @param {Options} [options] @returns {Promise<any>} */
export async function send(method, segments, options) {
  const text = await (await request(method, segments, options)).text();
  return text ? json(text) : undefined;
}

/** @param {string[]} segments @param {Query} [query] */
export const get = (segments, query) => send("GET", segments, { query });
/** @param {string[]} segments @param {unknown} [body] */
export const post = (segments, body) => send("POST", segments, { body });
/** @param {string[]} segments @param {unknown} body @param {Query} [query] */
export const put = (segments, body, query) => send("PUT", segments, { body, query });
/** @param {string[]} segments @param {Query} [query] */
export const remove = (segments, query) => send("DELETE", segments, { query });

/** Undefined for what does not exist. @template T @param {Promise<T>} answer @param {number[]} statuses That mean so. */
export function optional(answer, statuses = [404]) {
  return answer.catch((error) => {
    if (error instanceof Refusal && statuses.includes(error.status)) return undefined;
    throw error;
  });
}

/** For adding a thing whose PUT would replace another of its name. @param {string[]} segments */
export async function refuseExisting(segments) {
  if (await optional(get(segments))) throw new Error(t("“{name}” exists already.", { name: segments.at(-1) ?? "" }));
}
