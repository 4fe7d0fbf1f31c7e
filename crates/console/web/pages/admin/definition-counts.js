// What a file of definitions holds, by kind.

import { number } from "../../ui/format.js";
import { t } from "../../ui/text.js";

const OF_A_VHOST = {
  queues: t("Queues"),
  exchanges: t("Exchanges"),
  bindings: t("Bindings"),
  policies: t("Policies"),
  parameters: t("Parameters"),
};

const OF_THE_BROKER = {
  users: t("Users"),
  vhosts: t("Virtual hosts"),
  permissions: t("Permissions"),
  topic_permissions: t("Topic permissions"),
  global_parameters: t("Global parameters"),
  ...OF_A_VHOST,
};

/** As the broker reads it: UTF-8, unless a byte-order mark says otherwise. @param {Blob} file */
async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[String(bytes.subarray(0, 2))];
  return new TextDecoder(encoding).decode(bytes);
}

/**
 * A label and a count for each kind that it has. Undefined if it is not JSON, which the broker will explain.
 * @param {Blob} file @param {string} vhost Empty for the whole broker. @returns {Promise<[string, string][] | undefined>}
 */
export async function countDefinitions(file, vhost) {
  const document = await textOf(file)
    .then(JSON.parse)
    .catch(() => undefined);
  if (!document) return undefined;
  return Object.entries(vhost ? OF_A_VHOST : OF_THE_BROKER)
    .filter(([key]) => Array.isArray(document[key]) && document[key].length > 0)
    .map(([key, label]) => [label, number(document[key].length)]);
}
