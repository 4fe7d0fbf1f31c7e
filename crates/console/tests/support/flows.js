// A way through the console that is tried in several kinds of deployment.

import { drain, expect, send } from "./fixtures.js";

/** For a console that is logged in as `guest`. */
export async function pauseMoveAndAudit(ui, client) {
  for (const name of ["orders", "parked"]) await client.assertQueue(name);
  await send(client, "orders", ["a", "b", "c"]);
  await ui.open("queues/%2F/orders/messages");
  await ui.press("Pause");
  await ui.confirm("Pause");
  expect(await client.get("orders")).toBe(false);

  await ui.main.getByLabel("Choose b").check();
  await ui.press("Move…");
  await ui.fill({ Queue: "parked" });
  await ui.press("Preview");
  await ui.confirm("Move");
  await expect(ui.main.locator(".opener")).toHaveText(["a", "c"]);
  expect(await drain(client, "parked")).toEqual(["b"]);

  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete orders and its 2 messages?");
  await send(client, "orders", ["d"]);
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete orders and its 3 messages?");
  await ui.confirm("Delete");

  await ui.open("audit?name=orders");
  await expect(ui.row("queue.paused")).toContainText("guest");
  await expect(ui.row("messages.moved")).toContainText("orders/1guest");
  await expect(ui.row("queue.deleted")).toContainText("orders/3guest");
  expect(String(await ui.download("Export as CSV"))).toContain(",messages.moved,");
}
