import { drain, expect, send, test } from "./support/fixtures.js";

test("a priority queue that is added and filled on the page gives the highest first", async ({ ui }) => {
  await ui.logIn("queues");
  await ui.follow("Add a queue");
  await ui.fill({ Name: "jobs", "Maximum priority": "5" });
  await ui.press("Add");
  await expect(ui.main.getByRole("heading", { level: 1 })).toHaveText("jobs");
  await ui.follow("Queues");
  await expect(ui.row("jobs").locator(".badge")).toHaveText(["D", "Pri"]);

  await ui.follow("jobs");
  await ui.follow("Publish");
  for (const [index, priority] of ["3", "1", "5", "5", "10", "4"].entries()) {
    await ui.fill({ Body: `priority ${priority}`, Priority: priority });
    await ui.press("Publish");
    await expect(ui.main).toContainText(`Message ${index + 1} was routed to jobs.`);
  }
  await ui.follow("Summary");
  await expect(ui.card("Depth by priority").locator("tbody tr")).toHaveText(["5300", "4100", "3100", "1100"]);

  await ui.follow("Get");
  await ui.fill({ "How many": "6", Afterwards: "Remove them (ack)" });
  await ui.press("Get messages");
  await expect(ui.dialog).toContainText("Take up to 6 messages from jobs?");
  await ui.confirm("Remove them (ack)");
  await expect(ui.main.locator(".excerpt")).toHaveText([5, 5, 10, 4, 3, 1].map((priority) => `priority ${priority}`));
  expect((await ui.broker.queue("jobs")).messages).toBe(0);
});

test("the form reads values as people type them, and names a mistake without losing the rest", async ({ ui }) => {
  await ui.logIn("new/queues");
  await ui.fill({
    Name: " mail ",
    "Message TTL": "soon",
    "Retry delays": "1 min; 5M 2 hours",
    "Maximum length": "10,000",
  });
  await ui.press("Add");
  await expect(ui.main.getByRole("alert")).toContainText("Message TTL: “soon” is not a duration");
  await ui.fill({
    "Message TTL": "1.5h",
    "Maximum size": "2 MiB",
    "Dead-letter exchange": "amq.default",
    Ledger: "７d",
    "Group by": "colour",
  });
  await ui.press("Add");
  await expect(ui.main.getByRole("alert")).toContainText("Group by takes routing-key or header:NAME.");
  await ui.fill({ "Group by": "" });
  await ui.press("Add");
  await expect(ui.main.getByRole("heading", { level: 1 })).toHaveText("mail");
  expect((await ui.broker.queue("mail")).arguments).toEqual({
    "x-queue-type": "classic",
    "x-message-ttl": 5_400_000,
    "x-delayed-retry-intervals": "1m,5m,2h",
    "x-max-length": 10_000,
    "x-max-length-bytes": 2_097_152,
    "x-dead-letter-exchange": "",
    "x-ledger-ttl": 604_800_000,
  });

  await ui.open("new/queues");
  await ui.fill({ Name: "mail" });
  await ui.press("Add");
  await expect(ui.main.getByRole("alert")).toHaveText("“mail” exists already.");
});

test("a message from the page has every property that was given", async ({ ui, client }) => {
  await client.assertQueue("q");
  await ui.logIn("queues/%2F/q/publish");
  await ui.main.getByText("More properties").click();
  await ui.press("Add a header");
  await ui.fill({
    Body: "AP8=",
    "The body is": "Base64",
    "Message id": "m",
    "Expires after": "1h",
    "Correlation id": "c",
    "Reply to": "r",
  });
  await ui.fill({ Timestamp: "7", "User id": "guest", Key: "n", Value: "42", "Type of the value": "Number" });
  await ui.press("Publish");
  await expect(ui.main).toContainText("was routed to q.");
  const { content, properties } = await client.get("q");
  expect([...content]).toEqual([0, 255]);
  expect(properties).toMatchObject({
    deliveryMode: 2,
    messageId: "m",
    expiration: "3600000",
    correlationId: "c",
    replyTo: "r",
  });
  expect(properties).toMatchObject({ timestamp: 7, userId: "guest", headers: { n: 42 } });
});

test("looking shows each state and each kind of body, and disturbs nothing", async ({ ui, broker, client }) => {
  await client.assertQueue("q", { arguments: { "x-delayed-retry-intervals": "1h" } });
  await send(client, "q", ["failed", "held"]);
  const worker = await broker.channel("worker-7");
  await worker.prefetch(1);
  await worker.consume("q", (message) => message.properties.messageId === "failed" && worker.nack(message));
  await expect.poll(() => broker.queue("q")).toMatchObject({ messages_waiting: 1, messages_unacknowledged: 1 });
  const large = Buffer.alloc(100_000, "abc");
  const bodies = {
    json: Buffer.from('{"cents":12345678901234567890,"rate":1.10,"to":[]}'),
    binary: Buffer.from([0xff, 0x41]),
    large,
  };
  for (const [messageId, body] of Object.entries(bodies)) client.sendToQueue("q", body, { messageId });
  await client.waitForConfirms();

  await ui.logIn("queues/%2F/q/messages");
  const body = ui.main.locator("pre");
  await ui.press("json");
  expect(await body.textContent()).toBe('{\n  "cents": 12345678901234567890,\n  "rate": 1.10,\n  "to": []\n}');
  await ui.press("Hex");
  await expect(body).toContainText("000000 7b 22 63");
  await ui.press("json");
  await ui.press("binary");
  await expect(body).toHaveText(/^000000 +ff 41 +·A$/);
  await ui.press("binary");
  await ui.press("large");
  await expect(ui.main).toContainText("The first 64 KiB of 97.7 KiB");
  expect((await ui.download("Download")).equals(large)).toBe(true);
  await ui.follow("Unacked 1");
  await expect(ui.row("worker-7")).toContainText("held");
  await ui.follow("Waiting 1");
  await expect(ui.row("failed")).toContainText("in 59 min");

  expect(await client.get("q")).toMatchObject({
    fields: { redelivered: false, messageCount: 2 },
    properties: { messageId: "json" },
  });
});

test("a long queue is read in pages", async ({ ui, client }) => {
  await client.assertQueue("q");
  await send(
    client,
    "q",
    Array.from({ length: 52 }, (_, index) => `m-${index}`),
  );
  await ui.logIn("queues/%2F/q/messages");
  await expect(ui.main.locator(".opener")).toHaveCount(50);
  await ui.follow("Next");
  await expect(ui.main.locator(".opener")).toHaveText(["m-50", "m-51"]);
});

test("purging and deleting name the queue and the count, and Enter alone destroys nothing", async ({
  ui,
  page,
  broker,
  client,
}) => {
  await client.assertQueue("q");
  await send(client, "q", ["a", "b", "c"]);
  await client.get("q");
  await ui.logIn("queues/%2F/q");
  await ui.press("Purge");
  await expect(ui.dialog).toContainText("Purge 2 messages from q?");
  await expect(ui.dialog).toContainText("1 unacked message stays.");
  await page.keyboard.press("Enter");
  await expect(ui.dialog).toBeHidden();
  await expect(ui.main.getByRole("button", { name: "Purge" })).toBeFocused();
  expect((await broker.queue("q")).messages).toBe(3);

  await ui.press("Purge");
  await ui.confirm("Purge");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete q and its 1 message?");
  await ui.confirm("Delete");
  await expect(ui.main).toContainText("No queues yet");
  expect(await broker.queue("q")).toBeUndefined();
});

test("a queue that was said to be empty is not deleted once a message has come", async ({ ui, client }) => {
  await client.assertQueue("q");
  await ui.logIn("queues/%2F/q");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete q and its 0 messages?");
  await send(client, "q", ["late"]);
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete q and its 1 message?");
  expect(await drain(client, "q")).toEqual(["late"]);
});

test("the list filters, sorts and pages by its address", async ({ ui, page, broker, client }) => {
  const queues = Array.from({ length: 10_000 }, (_, index) => ({
    name: `q-${String(index).padStart(4, "0")}`,
    vhost: "/",
    durable: true,
  }));
  await broker.api("POST", "definitions", { queues });
  await send(client, "q-7312", ["a"]);
  await ui.logIn("queues");
  const names = ui.main.locator("td.name");
  await expect(ui.main).toContainText("Page 1 of 200");
  await ui.follow("Next");
  await expect(names.first()).toHaveText("q-0050");
  await ui.fill({ "Filter by name": "Q-731" });
  await expect(ui.main).toContainText("10 of 10,000");
  await ui.press("Ready");
  await expect(names.first()).toHaveText("q-7312");
  await page.reload();
  await expect(names).toHaveCount(10);
  await expect(names.first()).toHaveText("q-7312");

  await ui.main.getByLabel("Regex").check();
  await ui.fill({ "Filter by name": "999(8|" });
  await expect(ui.main.getByRole("alert")).toBeVisible();
  await ui.fill({ "Filter by name": "999(8|9)" });
  await expect(names).toHaveCount(2);
  await ui.press("Columns");
  await ui.dialog.getByLabel("Type").check();
  await ui.confirm("Save");
  await expect(ui.row("q-9998")).toContainText("classic");
});
