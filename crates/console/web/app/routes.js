// Which page has which address.

import { apiPage } from "../pages/admin/api.js";
import { auditPage } from "../pages/admin/audit.js";
import { definitionsPage } from "../pages/admin/definitions.js";
import { nodePage } from "../pages/admin/node.js";
import { userPage, usersPage } from "../pages/admin/users.js";
import { vhostPage, vhostsPage } from "../pages/admin/vhosts.js";
import { webhooksPage } from "../pages/admin/webhooks.js";
import { attentionPage } from "../pages/attention.js";
import { channelPage, channelsPage, consumersPage } from "../pages/clients/channels.js";
import { connectionPage, connectionsPage } from "../pages/clients/connections.js";
import { mqttSessionsPage } from "../pages/clients/sessions.js";
import { addExchangePage } from "../pages/exchanges/add.js";
import { exchangesPage } from "../pages/exchanges/list.js";
import { exchangePage } from "../pages/exchanges/one.js";
import { findPage } from "../pages/find/page.js";
import { linksPage } from "../pages/links.js";
import { overviewPage } from "../pages/overview.js";
import { policyPage } from "../pages/policies/edit.js";
import { policiesPage } from "../pages/policies/list.js";
import { addQueuePage } from "../pages/queues/add.js";
import { queuesPage } from "../pages/queues/list.js";
import { queuePage } from "../pages/queues/one.js";
import { reconcilePage } from "../pages/reconcile.js";
import { repairsPage } from "../pages/repairs.js";
import { routingPage } from "../pages/routing/page.js";
import { Refusal } from "./api.js";
import { has } from "./session.js";

/** @import { Page } from "./live.js" */

/**
 * For a page that would load without the tag, and then offer what the broker refuses.
 * @param {Parameters<typeof has>[0]} tag @param {(...names: string[]) => Page} make @returns {typeof make}
 */
function needing(tag, make) {
  const refuse = () => Promise.reject(new Refusal(401, { error: "not_authorised", reason: `Not ${tag} user` }));
  return (...names) => {
    const page = make(...names);
    return { ...page, load: () => (has(tag) ? page.load() : refuse()) };
  };
}

/** A `*` stands for one name, which the page is given. @type {Record<string, (...names: string[]) => Page>} */
const ROUTES = {
  "": overviewPage,
  attention: attentionPage,
  queues: queuesPage,
  "queues/*/*": queuePage,
  "queues/*/*/*": queuePage,
  "new/queues": addQueuePage,
  exchanges: exchangesPage,
  "exchanges/*/*": exchangePage,
  "exchanges/*/*/*": exchangePage,
  "new/exchanges": addExchangePage,
  routing: routingPage,
  find: findPage,
  reconcile: reconcilePage,
  repairs: repairsPage,
  connections: connectionsPage,
  "connections/*": connectionPage,
  channels: channelsPage,
  "channels/*": channelPage,
  consumers: consumersPage,
  "mqtt-sessions": mqttSessionsPage,
  policies: policiesPage,
  "policies/*/*": needing("policymaker", (vhost, name) => policyPage("policies", { vhost, name })),
  "new/policies": needing("policymaker", () => policyPage("policies")),
  "operator-policies/*/*": needing("administrator", (vhost, name) => policyPage("operator-policies", { vhost, name })),
  "new/operator-policies": needing("administrator", () => policyPage("operator-policies")),
  users: usersPage,
  "users/*": userPage,
  vhosts: needing("administrator", vhostsPage),
  "vhosts/*": vhostPage,
  webhooks: needing("administrator", webhooksPage),
  links: linksPage,
  definitions: needing("administrator", definitionsPage),
  audit: auditPage,
  nodes: nodePage,
  "nodes/*": nodePage,
  api: apiPage,
};

/** @param {string} path @returns {Page} */
export function pageAt(path) {
  for (const [pattern, make] of Object.entries(ROUTES)) {
    const names = path.match(`^${pattern.replaceAll("*", "([^/]+)")}$`)?.slice(1);
    try {
      if (names) return make(...names.map(decodeURIComponent));
    } catch (error) {
      if (!(error instanceof URIError)) throw error;
    }
  }
  return { title: "404", isStill: true, load: () => Promise.reject(new Refusal(404, { error: "", reason: "" })) };
}
