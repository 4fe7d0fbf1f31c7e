import { drain, expect, send, test } from "./support/fixtures.js";

const PAGE = "queues/%2F/amq.leveret.undelivered";

test("undelivered messages lead from the overview to their reasons, and are replayed or purged", async ({
  ui,
  broker,
  client,
}) => {
  await client.assertQueue("limited", { arguments: { "x-delivery-limit": 0 } });
  await send(client, "limited", ["poison"]);
  client.nack(await client.get("limited"));
  await expect.poll(() => broker.queue("amq.leveret.undelivered")).toMatchObject({ messages: 1 });
  await send(client, "ordres", ["typo"]);
  client.publish("amq.direct", "refund", Buffer.from("unbound"), { messageId: "unbound", persistent: true });
  await client.waitForConfirms();
  await ui.logIn();
  await expect(ui.card("Needs attention")).toContainText("Persistent ones are kept as undelivered");
  await expect(ui.card("Needs attention")).toContainText("3 messages could not be delivered");
  await ui.follow("See the reasons");
  await expect(ui.main.locator(".chip")).toHaveText([
    "limited · Out of retries1",
    "ordres · Reached no queue1",
    "amq.direct · Reached no queue1",
  ]);
  await expect(ui.row("unbound")).toContainText("refundamq.directReached no queue");
  await expect(ui.main.locator(".heading button")).toHaveText(["Purge"]);
  await expect(ui.main.getByRole("navigation")).toHaveCount(0);

  await ui.main.getByLabel("Choose poison").check();
  await ui.press("Replay the 1 chosen");
  await ui.confirm("Replay");
  expect(await drain(client, "limited")).toEqual(["poison"]);

  await client.assertQueue("refunds");
  await client.bindQueue("refunds", "amq.direct", "refund");
  await ui.press("Replay all");
  await expect(ui.dialog).toContainText("1 to refunds");
  await expect(ui.dialog).toContainText("Left in place: 1 (queue 'ordres' does not exist)");
  await ui.confirm("Replay");
  expect(await drain(client, "refunds")).toEqual(["unbound"]);
  await expect(ui.main.locator(".opener")).toHaveText(["typo"]);

  await ui.press("Purge");
  await expect(ui.dialog).toContainText("Purge 1 message from amq.leveret.undelivered?");
  await ui.confirm("Purge");
  await expect(ui.main).toContainText("No messages here");
  expect((await broker.queue("amq.leveret.undelivered")).messages).toBe(0);
});

test("a search finds an undelivered message, and replays it", async ({ ui, client }) => {
  await send(client, "late", ["m-1"]);
  await ui.logIn("find?id=m-1");
  await expect(ui.card("Where it is now")).toContainText("amq.leveret.undelivered");
  await expect(ui.card("Where it is now")).toContainText("Reached no queue");
  await client.assertQueue("late");
  await ui.press("Replay");
  await ui.confirm("Replay");
  expect(await drain(client, "late")).toEqual(["m-1"]);
});

test("only an administrator sees them", async ({ ui, broker, client }) => {
  await broker.addUser("watcher", ["monitoring"]);
  await send(client, "nowhere", ["m-1"]);
  await ui.logIn("", "watcher");
  await expect(ui.main.locator(".findings .what")).toHaveText(["Publishes to amq.default reach no queue"]);
  await ui.open("find?id=m-1");
  await expect(ui.main).toContainText("Nothing was found");
  await ui.open(PAGE);
  await expect(ui.main.locator("h1")).toHaveText("Not found");
});

test("the publish form says that a message was a duplicate, and where one with another body is", async ({
  ui,
  client,
}) => {
  await client.assertQueue("q", { arguments: { "x-deduplication-window": "1h" } });
  await ui.logIn("queues/%2F/q/publish");
  const publish = async (body, outcome) => {
    await ui.fill({ "Message id": "m", Body: body });
    await ui.press("Publish");
    await expect(ui.main.locator(".callout")).toHaveText(outcome);
  };
  await publish("10 EUR", "Message 1 was routed to q.");
  await publish("10 EUR", "Message 2 is a duplicate: q has its key, and did not take it.");
  await publish("20 EUR", /^Message 3 is a duplicate.* so it is kept in amq\.leveret\.undelivered\.$/);
  await ui.follow("amq.leveret.undelivered");
  await expect(ui.row("20 EUR")).toContainText("qA duplicate with another body");
});

test.describe(() => {
  test.use({ configuration: ["undelivered.max_size = 1MiB"], locale: "zh-CN" });

  test("the finding counts what was dropped for room, in Chinese too", async ({ ui, client }) => {
    for (let count = 0; count < 3; count++) client.sendToQueue("nowhere", Buffer.alloc(400_000), { persistent: true });
    await client.waitForConfirms();
    await ui.logIn();
    const finding = ui.main.locator(".findings .critical", { hasText: "2 条消息未能送达" });
    await expect(finding).toContainText("另有 1 条因过期或空间不足已从中丢弃。");
    await ui.follow("查看原因");
    await expect(ui.main.locator("h1")).toHaveText("未送达的消息");
  });
});
