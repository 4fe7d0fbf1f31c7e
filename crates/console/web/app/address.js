// Addresses, which are RabbitMQ's where it has the page. They follow the `#`, so a proxy may use any prefix.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** Leaves out what is empty. @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "" && value !== false);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string[]} segments @param {Query} [query] */
export function href(segments, query = {}) {
  return `#/${segments.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

export function current() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*?)\/?(?:\?(.*))?$/s) ?? [];
  return { path, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** This page, with these parameters changed. @param {Query} changes */
export function hrefWith(changes) {
  const { path, query } = current();
  return `#/${path}${queryString({ ...query, ...changes })}`;
}

/** @param {string} address */
export function go(address) {
  location.assign(address);
}

/** Adds no step to the browser's history. @param {Query} changes */
export function adjust(changes) {
  location.replace(hrefWith(changes));
}

/** The default exchange has no name of its own to put in a path. @param {string} name */
export function exchangeName(name) {
  return name || "amq.default";
}
