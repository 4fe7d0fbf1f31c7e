import { once } from "node:events";
import { createServer } from "node:net";

import { Broker } from "./support/broker.js";
import { Console, expect, test } from "./support/fixtures.js";

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

test("a follower's console shows the roles, and a node that is down", async ({ page }) => {
  const [names, ports] = [["a", "b", "c"], await freePorts(3)];
  const shared = names.map((name, index) => `cluster.peers.${name} = 127.0.0.1:${ports[index]}`);
  shared.push("cluster.secret = only for these tests", "cluster.election_timeout = 3000");
  const start = (name, index) =>
    new Broker().start(...shared, `cluster.node = ${name}`, `cluster.listener = 127.0.0.1:${ports[index]}`);
  const nodes = await Promise.all(names.map(start));
  try {
    await expect.poll(() => nodes[1].api("GET", "whoami").catch(() => null)).toBeTruthy();
    const ui = new Console(page, nodes[1]);
    await ui.logIn("nodes");
    await expect(ui.row("leveret@a")).toContainText("Leader");
    await expect(ui.row("leveret@c")).toContainText("Up to date");
    await expect(ui.card("Cluster")).toContainText("1 more node may be lost.");

    await nodes[2].stop();
    await expect(ui.row("leveret@c")).toContainText("Out of reach");
    await ui.open("");
    await expect(ui.main).toContainText("The node leveret@c is out of reach");
  } finally {
    await Promise.all(nodes.map((node) => node.dispose()));
  }
});
