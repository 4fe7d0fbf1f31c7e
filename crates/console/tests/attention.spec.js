import { expect, send, test } from "./support/fixtures.js";
import { openShop } from "./support/shop.js";

test("the first page says what is stuck, and each link leads to the cause", async ({ ui, page, broker }) => {
  await ui.logIn();
  await expect(ui.card("Needs attention")).toContainText("Nothing needs attention.");
  await openShop(broker);
  await expect(ui.main.locator(".findings .what")).toHaveText([
    "Publishes to payments reach no queue",
    "analytics.events is growing, and has no consumer",
    "The consumer of invoices.render is at its prefetch limit",
    "3 new dead letters in payments.failed",
    "2 messages could not be delivered",
    "The group ACC-4007 is blocked in accounts.postings",
  ]);
  await expect(ui.card("Needs attention")).toContainText("Routing keys: refund");
  await expect(ui.card("Needs attention")).toContainText("pdf-worker-3 is stuck");

  const remedies = {
    "Try the key": "No queue would take it.",
    "See the message": "post-10007",
    "See what waits": "order-10000",
    "See what is held": "pdf-worker-3",
    "See the reasons": "refund-10000",
    "See why they died": "Out of retries",
  };
  for (const [remedy, evidence] of Object.entries(remedies)) {
    await ui.follow(remedy);
    await expect(ui.card("Needs attention")).toBeHidden();
    await expect(ui.main).toContainText(evidence);
    await page.goBack();
  }
});

test("it names a message that keeps failing, a full queue and lost dead letters", async ({ ui, client }) => {
  await client.assertQueue("failing", { arguments: { "x-delayed-retry-intervals": "1ms,1ms,1h" } });
  await client.consume("failing", (message) => client.nack(message));
  await client.assertQueue("full", { maxLength: 1, overflow: "reject-publish" });
  await client.assertQueue("leaking", { messageTtl: 0, deadLetterExchange: "nowhere" });
  for (const queue of ["failing", "full"]) await send(client, queue, ["m-1"]);
  await send(client, "leaking", ["m-1"], { persistent: false });
  await ui.logIn();
  for (const sentence of [
    "A message keeps failing in failingm-1 has failed 3 times.",
    "full is full, and refuses publishes",
    "Dead letters of leaking are being lost",
  ]) {
    await expect(ui.card("Needs attention")).toContainText(sentence);
  }
});

test("a paused queue is not blamed on its consumers", async ({ ui, broker, client }) => {
  await client.assertQueue("held");
  await send(client, "held", ["a", "b"]);
  await broker.api("POST", "queues/%2F/held/pause");
  await ui.logIn("attention");
  await expect(ui.main.locator(".findings .what")).toHaveText(["held is paused"]);
  await expect(ui.main).toContainText("2 messages wait until it is resumed.");
  await broker.api("POST", "queues/%2F/held/resume");
  await expect(ui.main.locator(".findings .what")).toHaveText(["held is growing, and has no consumer"]);
});

test("it names messages without an id, and each misspelt argument", async ({ ui, page, client }) => {
  await client.assertQueue("celery", { arguments: { "x-deduplication-window": "1h", "x-ledger-ttl": "1h" } });
  await client.assertQueue("typos", { arguments: { "x-deduplication-windw": "1h", "x-mesage-ttl": 5 } });
  await client.assertExchange("shop", "topic", { arguments: { "x-on-unrouteable": "nack" } });
  await send(client, "celery", ["a", "b"], { messageId: undefined });
  await ui.logIn();
  for (const sentence of [
    "Messages reach celery without an id2 in the last ten minutes could not be deduplicated. 2 in the last ten",
    "An argument of typos has no effectx-deduplication-windw looks like a misspelling of x-deduplication-window.",
    "An argument of typos has no effectx-mesage-ttl looks like a misspelling of x-message-ttl.",
    "An argument of shop has no effectx-on-unrouteable looks like a misspelling of x-on-unroutable.",
  ]) {
    await expect(ui.card("Needs attention")).toContainText(sentence);
  }
  await ui.follow("See the exchange");
  await expect(page).toHaveURL(/#\/exchanges\/%2F\/shop$/);
});

test("it warns of a delivery near its ack timeout", async ({ ui, broker }) => {
  const slow = await broker.channel("slow-worker");
  // Each timeout starts the next delivery, so the warning comes again and again.
  await slow.assertQueue("q", { arguments: { "x-consumer-timeout": "6s", "x-consumer-timeout-action": "requeue" } });
  await ui.logIn();
  await send(slow, "q", ["m"]);
  await slow.consume("q", () => {});
  await expect(ui.card("Needs attention")).toContainText("A delivery from q is near its ack timeoutslow-worker has");
});

test.describe(() => {
  test.use({ configuration: ["disk_free_limit.absolute = 1000000GB"] });

  test("an alarm comes with a way to the node", async ({ ui }) => {
    await ui.logIn();
    await expect(ui.card("Needs attention")).toContainText("The disk is nearly full, and publishers are blocked");
    await ui.follow("See the node");
    await expect(ui.card("Resources").locator(".gauge.critical")).toHaveCount(1);
  });
});

test("the finding for an exclusive queue leads to its connection", async ({ ui, page, client }) => {
  await client.assertQueue("private", { exclusive: true });
  await send(client, "private", ["m"]);
  await ui.logIn();
  await ui.follow("See the queue");
  await expect(ui.main.locator(".tabs a")).toHaveText(["Summary", "Publish", "Bindings", "Settings"]);
  await expect(ui.main.getByRole("button", { name: /Purge|Delete/ })).toHaveCount(0);
  await ui.open("queues/%2F/private/messages");
  await expect(ui.main).toContainText("This queue is exclusive to the connection");
  await page.locator(".callout a").click();
  await expect(ui.main.locator("h1")).toHaveText("test");
});

test("a consumer that has stopped acking is named", async ({ ui, page }) => {
  // The rule takes a minute to apply, and is tested beside its code.
  const client = { connection: "c", channel: "c (1)", user_provided_name: "billing", consumer_tag: "tag" };
  const finding = { severity: "warning", kind: "not_acking", vhost: "/", name: "q" };
  const items = [{ ...finding, clients: 1, held: 3000, held_ms: 61_000, client }];
  await page.route("**/api/attention?*", (route) => route.fulfill({ json: { items, total_count: 1 } }));
  await ui.logIn();
  await expect(ui.card("Needs attention")).toContainText(
    "A consumer of q has stopped ackingUnacked: 3,000. billing has held one for 1 min 1 s.",
  );
});
