import { startCluster } from "./support/cluster.js";
import { Console, expect, ids, send, test } from "./support/fixtures.js";
import { pauseMoveAndAudit } from "./support/flows.js";

/** Gives `use` three nodes, of which `a` leads, and the console of `b`. */
async function inCluster(page, use) {
  const nodes = await startCluster();
  try {
    await expect.poll(() => nodes[1].api("GET", "whoami").catch(() => null)).toBeTruthy();
    const ui = new Console(page, nodes[1]);
    await page.addInitScript(() => localStorage.setItem("leveret.refresh", "1"));
    await ui.logIn("nodes");
    await expect(ui.row("leveret@a")).toContainText("Leader");
    await expect(ui.row("leveret@c")).toContainText("Up to date");
    await expect(ui.card("Cluster")).toContainText("1 more node may be lost.");
    await use(ui, nodes);
  } finally {
    await Promise.all(nodes.map((node) => node.dispose()));
  }
}

test("a follower's console shows the roles, each node's own page, and a node that is down", ({ page }) =>
  inCluster(page, async (ui, nodes) => {
    await ui.follow("leveret@c");
    await expect(ui.main.locator(".heading")).toContainText("Node · Followerleveret@c");
    await expect(ui.card("Details")).toContainText((await nodes[1].api("GET", "nodes/leveret@c")).os_pid);
    await expect(ui.card("Resources")).toContainText(new URL(nodes[2].url).port);

    await nodes[2].stop();
    await expect(ui.row("leveret@c")).toContainText("Out of reach");
    await ui.open("");
    await expect(ui.main).toContainText("The node leveret@c is out of reach");
    await ui.follow("See the node");
    await expect(ui.main.locator(".heading")).toContainText("leveret@cOut of reach");
    await ui.open("nodes/leveret@z");
    await expect(ui.main.locator("h1")).toHaveText("Not found");
  }));

test("when the leader dies, the console says who took over and when, and nothing of the dead node's data", ({ page }) =>
  inCluster(page, async (ui, nodes) => {
    nodes[0].signal("SIGKILL");
    await expect(ui.row("leveret@a")).toContainText(/Former leaderOut of reach.*Unknown/);
    await expect(ui.card("Cluster")).toContainText(/leveret@[bc] took over from leveret@a at .*\d\d:\d\d/);
    await ui.open("");
    await expect(ui.main.locator(".findings .what")).toHaveText([
      "The node leveret@a is out of reach",
      "The cluster has a new leader",
    ]);
  }));

test("a follower's console pauses, moves and audits, and refuses a purge that has grown", ({ page }) =>
  inCluster(page, async (ui, nodes) => pauseMoveAndAudit(ui, await nodes[2].channel())));

test("a repair that loses its leader is reported as cut short", ({ page }) =>
  inCluster(page, async (ui, nodes) => {
    const client = await nodes[1].channel();
    for (const name of ["from", "to"]) await client.assertQueue(name);
    await send(client, "from", ids(1000));
    await ui.open("queues/%2F/from/messages");
    await ui.press("Move…");
    await ui.fill({ "Which messages": "All messages", Queue: "to", "Messages a second": "1" });
    await ui.press("Preview");
    await ui.press("Move");
    await expect(ui.dialog).toContainText("of 1,000");
    nodes[0].signal("SIGKILL");
    await expect(ui.dialog).toContainText("The repair was cut short by a restart or a change of leader.");
  }));
