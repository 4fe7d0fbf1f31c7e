// Warnings about dead-letter and alternate targets: one that is about to go, and one that does not exist.

import { get, optional } from "../app/api.js";
import { joined, notice } from "../ui/layout.js";
import { t, tx } from "../ui/text.js";
import { placeLink } from "./links.js";

const MOST_NAMED = 5;

/** For a queue or an exchange that is to be deleted, or to lose a binding. @param {string} vhost @param {Api.Place} place */
export async function dependentsWarning(vhost, { kind, name }) {
  /** @type {Api.Page<Api.Place>} */
  const { items, total_count: count } = await get([`${kind}s`, vhost, name, "dependents"], {
    page: 1,
    page_size: MOST_NAMED,
  });
  const places = items.map((place) => placeLink(vhost, place));
  const more = count > items.length ? [t("{count} more", { count: count - items.length })] : [];
  return (
    count > 0 &&
    notice(
      "warning",
      tx("{name} takes the dead letters or unroutable messages of {places}. Those may then have nowhere to go.", {
        name,
        places: joined([...places, ...more]),
      }),
    )
  );
}

/** @param {string} vhost @param {Api.Table} settings By policy key. */
export async function missingTargetWarnings(vhost, settings) {
  const exchange = settings["dead-letter-exchange"];
  /** @type {[Api.Kind, unknown][]} */
  const targets = [
    exchange === "" ? ["queue", settings["dead-letter-routing-key"]] : ["exchange", exchange],
    ["exchange", settings["alternate-exchange"]],
  ];
  const warnings = [];
  for (const [kind, name] of targets) {
    // A name that cannot be asked for gets its refusal when it is saved.
    if (!name || typeof name !== "string") continue;
    if (await optional(get([`${kind}s`, vhost, name], { columns: "name" }), [400, 404])) continue;
    const absence =
      kind === "queue"
        ? t("There is no queue “{name}” in {vhost}.", { name, vhost })
        : t("There is no exchange “{name}” in {vhost}.", { name, vhost });
    warnings.push(notice("warning", absence, " ", t("Until it exists, what is sent there may be lost.")));
  }
  return warnings;
}
