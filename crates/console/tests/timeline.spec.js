import { drain, expect, send, test } from "./support/fixtures.js";

const LEDGER = { "x-ledger-ttl": "1d" };

test("a timeline tells a death and a move from a publish", async ({ ui, broker, client }) => {
  await client.assertQueue("failed", { arguments: LEDGER });
  await client.assertQueue("parked", { arguments: LEDGER });
  await client.assertQueue("work", { deadLetterExchange: "", deadLetterRoutingKey: "failed", arguments: LEDGER });
  await send(client, "work", ["m"]);
  client.reject(await client.get("work"), false);
  await expect.poll(() => broker.queue("failed")).toMatchObject({ messages: 1 });
  await broker.api("POST", "queues/%2F/failed/messages/move", { all: true, to: { queue: "parked" } });
  await ui.logIn("find?id=m");
  await expect(ui.card("Timeline").locator("li")).toContainText([
    "Published · work",
    "Delivered, attempt 1 · work",
    "Rejected · workIts dead letter went to failed.",
    "Arrived as a dead letter · failedfrom work",
    "Taken out by a move or an edit · failed",
    "Arrived by a move · parkedfrom failed",
  ]);
});

test("a correlation id finds the messages that are done", async ({ ui, client }) => {
  await client.assertQueue("work", { arguments: LEDGER });
  await send(client, "work", ["pay-1"], { correlationId: "order-7" });
  await drain(client, "work");
  await ui.logIn("find?id=order-7");
  await expect(ui.main).toContainText("The timeline is that of pay-1, which mentions it.");
  await expect(ui.card("Timeline").locator("strong").last()).toHaveText("Acked");

  await send(client, "work", ["pay-2"], { correlationId: "order-7" });
  await drain(client, "work");
  await ui.press("Refresh");
  await expect(ui.card("Past messages with this correlation id").locator("a")).toHaveText(["pay-2", "pay-1"]);
  await ui.follow("pay-2");
  await expect(ui.card("Timeline").locator("strong").last()).toHaveText("Acked");
});
