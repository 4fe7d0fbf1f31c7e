// Where a message would go or has gone, in words.

import { joined } from "../ui/layout.js";
import { t, tx } from "../ui/text.js";
import { exchangeLink, queueLink } from "./links.js";

/** @param {string} vhost @param {string[]} names */
export const queueLinks = (vhost, names) => joined(names.map((name) => queueLink(vhost, name)));

/** @param {Api.Route} route */
export const isLostAfterDelay = (route) => route.delayed_in.length > 0 && route.queues_after_delay.length === 0;

/** A sentence, if it waits in a delayed exchange. @param {string} vhost @param {Api.Route} route */
export function delaySentence(vhost, route) {
  const exchanges = joined(route.delayed_in.map((name) => exchangeLink(vhost, name)));
  if (route.delayed_in.length === 0) return undefined;
  return isLostAfterDelay(route)
    ? tx("After its delay in {exchanges}, no queue takes it, unless a binding is added by then.", { exchanges })
    : tx("After its delay in {exchanges}, it goes on to {places}.", {
        exchanges,
        places: route.random ? t("a queue chosen at random") : queueLinks(vhost, route.queues_after_delay),
      });
}
