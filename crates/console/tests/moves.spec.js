// Moving, copying, deleting, editing, exporting and importing messages; pauses; deduplication keys.

import { drain, expect, ids, send, test } from "./support/fixtures.js";

async function declare(client, ...names) {
  for (const name of names) await client.assertQueue(name);
}

async function preview(ui, button, values) {
  await ui.press(button);
  await ui.fill(values);
  await ui.press("Preview");
}

test("messages are moved by a header, and those that come after the count stay", async ({ ui, client }) => {
  await declare(client, "q", "<b>parked");
  await send(client, "q", ["a", "b"], { headers: { tenant: "acme" } });
  await send(client, "q", ["other"]);
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Move…", { Queue: "typo" });
  await ui.expectComplaint("Which messages", "Give at least one condition");
  await ui.fill({ Header: "tenant", "The header’s value": "acme", "Newer than": "90" });
  await ui.press("Preview");
  await ui.expectComplaint("Newer than", "Give a unit");
  await ui.fill({ "Newer than": "1h" });
  await ui.press("Preview");
  await ui.expectComplaint("Queue", "There is no queue “typo” in /.");
  await ui.fill({ Queue: "<b>parked" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText(/Move 2 messages\?.*2 to <b>parked/);
  client.ack(await client.get("q"));
  await send(client, "q", ["late"], { headers: { tenant: "acme" } });
  await ui.press("Move");
  await expect(ui.dialog).toContainText("Moved 1 message. That is fewer than the 2 that were counted.");
  await ui.confirm("Close");
  await expect(ui.main.locator(".opener")).toHaveText(["other", "late"]);
  expect(await drain(client, "<b>parked")).toEqual(["b"]);
});

test("messages are copied by id to another virtual host, and deleted by state", async ({ ui, broker, client }) => {
  await client.assertQueue("q", { arguments: { "x-delayed-retry-intervals": "1h" } });
  await broker.api("PUT", "vhosts/staging", {});
  await broker.api("PUT", "queues/staging/debug", { durable: true });
  await broker.api("POST", "bindings/staging/e/amq.direct/q/debug", { routing_key: "key" });
  await send(client, "q", ["a", "b", "c"]);
  client.nack(await client.get("q"));
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Copy…", {
    "Message ids": "a\n c \n",
    "Send to": "An exchange",
    Exchange: "amq.direct",
    "Routing key": "key",
    "Virtual host": "staging",
  });
  await ui.confirm("Copy");
  await expect(ui.toast).toHaveText("Copied 2 messages.");
  expect((await broker.api("GET", "queues/staging/debug")).messages).toBe(2);

  await preview(ui, "Delete messages…", { "Older than": "1d" });
  await expect(ui.dialog).toContainText("Nothing would be done: no ready or waiting message matches.");
  await ui.fill({ "Older than": "", State: "Waiting" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("Delete 1 message?");
  await ui.confirm("Delete");
  expect(await broker.queue("q")).toMatchObject({ messages_ready: 2, messages_waiting: 0 });
});

test("a full target is announced, and so is one that fills up after the count", async ({ ui, broker, client }) => {
  await declare(client, "q");
  await client.assertQueue("small", { maxLength: 3 });
  await send(client, "q", ids(5));
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Move…", { "Which messages": "All messages", Queue: "small" });
  await expect(ui.dialog).toContainText(/Move 3 messages\?.*The rest stay: queue 'small' is full\./);
  await send(client, "small", ["x", "y"]);
  await ui.press("Move");
  await expect(ui.dialog).toContainText("Moved 1 message. It stopped early: queue 'small' is full.");
  expect((await broker.queue("q")).messages).toBe(4);
});

test("a slow repair shows its progress without reading bodies, and is stopped there or in the list", async ({
  ui,
  broker,
  client,
}) => {
  await declare(client, "q", "to");
  await send(client, "q", ids(1000));
  await ui.logIn("queues/%2F/q/messages");
  const start = async () => {
    await preview(ui, "Move…", { "Which messages": "All messages", Queue: "to", "Messages a second": "2" });
    await ui.press("Move");
    await expect(ui.dialog).toContainText(/Moved \d+ messages\.([2-9]|\d\d) of /);
  };
  await start();
  expect((await broker.api("GET", "audit?action=messages.viewed")).entries).toHaveLength(1);
  await ui.press("Stop");
  await expect(ui.dialog).toContainText("It stopped early: guest has stopped it.");
  await expect(ui.dialog).toContainText(`Moved ${(await broker.queue("to")).messages} messages.`);
  await ui.confirm("Close");

  await start();
  await ui.follow("Repairs");
  await ui.press("Stop", ui.row("Running"));
  await ui.confirm("Stop");
  await expect(ui.row("guest has stopped it")).toHaveCount(2);
  await expect(ui.toast).toContainText("It stopped early");
});

test("a delayed message is moved to a queue at once", async ({ ui, client }) => {
  await declare(client, "now");
  await client.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  for (const id of ["a", "b"])
    client.publish("later", "", Buffer.from(id), { messageId: id, headers: { "x-delay": "1h" } });
  await client.waitForConfirms();
  await ui.logIn("exchanges/%2F/later/messages");
  await ui.main.getByLabel("Choose b").check();
  await preview(ui, "Move…", { Queue: "now" });
  await expect(ui.dialog).toContainText("Its target gets it now, without the rest of its wait.");
  await ui.confirm("Move");
  expect(await drain(client, "now")).toEqual(["b"]);
});

test("frameworks' error queues are replayed, and dead letters by their cause to a chosen queue", async ({
  ui,
  client,
}) => {
  await declare(client, "work", "work.dlq", "work_error", "error", "dead", "other");
  await send(client, "work.dlq", ["spring"], {
    headers: { "x-original-exchange": "", "x-original-routingKey": "work" },
  });
  await send(client, "work_error", ["masstransit"], { headers: { "MT-Reason": "fault" } });
  await send(client, "error", ["nservicebus"], { headers: { "NServiceBus.FailedQ": "work" } });
  await ui.logIn();
  for (const name of ["work.dlq", "work_error", "error"]) {
    await ui.open(`queues/%2F/${name}/messages`);
    await ui.press("Replay all");
    await expect(ui.dialog).toContainText("1 back to work");
    await ui.confirm("Replay");
  }
  expect(await drain(client, "work")).toEqual(["spring", "masstransit", "nservicebus"]);

  await client.assertQueue("short", { maxLength: 1, deadLetterExchange: "", deadLetterRoutingKey: "dead" });
  await send(client, "short", ["pushed out", "rejected"]);
  client.reject(await client.get("short"), false);
  await expect.poll(async () => (await client.checkQueue("dead")).messageCount).toBe(2);
  await ui.open("queues/%2F/dead/messages");
  await preview(ui, "Replay…", { "Why it failed": "Rejected", "Send to": "A queue", Queue: "other" });
  await ui.confirm("Replay");
  expect(await drain(client, "other")).toEqual(["rejected"]);
});

test("an edit changes what was typed, and keeps all else exactly", async ({ ui, client }) => {
  await declare(client, "q");
  const headers = { tenant: "acme", trace: "one\ntwo", at: { "!": "timestamp", value: 1_800_000_000 }, old: 1 };
  const tail = "x".repeat(70_000);
  await send(client, "q", [`amount\r\n-5\r\n${tail}`], { messageId: "bad", headers, priority: 3 });
  await ui.logIn("queues/%2F/q/messages");
  await ui.press("bad");
  await ui.press("Edit and re-send");
  const body = ui.dialog.getByLabel("Body", { exact: true });
  await body.fill((await body.inputValue()).replace("-5", "5"));
  const header = (name) => ui.dialog.locator(".entry").nth(Object.keys(headers).indexOf(name));
  await header("tenant").getByLabel("Value", { exact: true }).fill("umbrella");
  await ui.press("Remove this row", header("old"));
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("What changesBody, headers.tenant, headers.old1 to q");
  await ui.confirm("Send");
  const { content, properties } = await client.get("q");
  expect(String(content)).toBe(`amount\r\n5\r\n${tail}`);
  expect(properties).toMatchObject({ messageId: "bad", priority: 3 });
  expect(properties.headers).toEqual({ tenant: "umbrella", trace: headers.trace, at: headers.at });
  expect(await client.get("q")).toBe(false);
});

test("an export is imported into another queue, and a bad line is named", async ({ ui, broker, client }) => {
  await declare(client, "q", "copy");
  await send(client, "q", ["a", "订单"]);
  await ui.logIn("queues/%2F/q/messages");
  await ui.press("Export…");
  const lines = String(await ui.download("Download"));
  await expect(ui.toast).toHaveText("Exported 2 messages.");

  await ui.open("queues/%2F/copy/messages");
  await ui.press("Import…");
  for (const [line, cause] of [
    ['{"payload": 3}', "The field “payload” cannot be 3."],
    ['{"body": "a"}', "A message has no field “body”."],
    ["{}", "It lacks the field “payload”."],
    ["{payload}", "It is not valid JSON."],
  ]) {
    await ui.upload("File", `${lines}${line}\n`);
    await ui.press("Preview");
    await ui.expectComplaint("File", `Line 3 cannot be imported: ${cause}`);
  }
  await ui.upload("File", lines);
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("Import 2 messages into copy?");
  expect((await broker.queue("copy")).messages).toBe(0);
  await ui.confirm("Import");
  expect(await drain(client, "copy")).toEqual(["a", "订单"]);
});

test("a pause warns of a TTL, is marked in the list, and ends with Resume", async ({ ui, client }) => {
  await client.assertQueue("q", { messageTtl: 3_600_000 });
  await send(client, "q", ["a"]);
  await ui.logIn("queues/%2F/q");
  await ui.press("Pause");
  await expect(ui.dialog).toContainText(/a long pause can cost messages.*message-ttl 1h/);
  await ui.confirm("Pause");
  await expect(ui.main.locator(".heading")).toContainText("qPaused");
  expect(await drain(client, "q")).toEqual([]);
  await ui.open("queues");
  await expect(ui.main.locator("td.name")).toHaveText("q Paused");
  await ui.follow("q");
  await ui.press("Resume");
  await ui.confirm("Resume");
  expect(await drain(client, "q")).toEqual(["a"]);
});

test("a forgotten key lets its message in again", async ({ ui, client }) => {
  await client.assertQueue("q", { arguments: { "x-deduplication-window": "1h" } });
  await send(client, "q", ["done", "queued"]);
  await client.get("q", { noAck: true });
  await ui.logIn("queues/%2F/q");
  await ui.press("Forget a key");
  for (const [key, complaint] of [
    ["never", "does not hold this key"],
    ["queued", "still in the queue"],
  ]) {
    await ui.fill({ "Deduplication key": key });
    await ui.press("Forget");
    await ui.expectComplaint("Deduplication key", complaint);
  }
  await ui.fill({ "Deduplication key": "done" });
  await ui.confirm("Forget");
  await send(client, "q", ["done"]);
  expect(await drain(client, "q")).toEqual(["queued", "done"]);
});

test("a user who may only read is offered no repair that writes, no pause and no audit", async ({
  ui,
  page,
  broker,
  client,
}) => {
  await client.assertQueue("q_error", { arguments: { "x-deduplication-window": "1h" } });
  await send(client, "q_error", ["a"]);
  await broker.addUser("reader", ["management"], { configure: "^$", write: "^$" });
  await ui.logIn("queues/%2F/q_error/messages", "reader");
  await ui.press("a");
  await expect(ui.main.locator("button.button")).toHaveText([
    "Purge",
    "Refresh",
    "Delete messages…",
    "Export…",
    "Download",
  ]);
  await expect(page.getByRole("link", { name: "Audit" })).toBeHidden();
  for (const address of ["audit", "webhooks"]) {
    await ui.open(address);
    await expect(ui.main).toContainText("You need the tag administrator.");
  }
});

test.describe(() => {
  test.use({ locale: "zh-CN" });

  test("a repair and its refusal are in Chinese", async ({ ui, client }) => {
    await declare(client, "q");
    await send(client, "q", ["a"]);
    await ui.logIn("queues/%2F/q/messages");
    await ui.press("复制…");
    await ui.fill({ 消息范围: "全部消息", 发送到: "exchange", 交换机: "amq.direct" });
    await ui.press("预览");
    await expect(ui.dialog).toContainText("没有可处理的消息：交换机“amq.direct”没有“q”的路由。");
  });
});
