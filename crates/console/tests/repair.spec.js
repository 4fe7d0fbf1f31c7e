import { drain, expect, send, test } from "./support/fixtures.js";

/** Fails each message in the queue until it is in `payments.dead`. */
async function fail(broker, client, ids) {
  await client.assertQueue("payments", { arguments: { "x-delayed-retry-intervals": "1ms", "x-ledger-ttl": "1d" } });
  await send(client, "payments", ids, { headers: { tenant: "acme" } });
  const { consumerTag } = await client.consume("payments", (message) => client.nack(message), {
    consumerTag: "gateway",
  });
  await expect.poll(() => broker.queue("payments.dead")).toMatchObject({ messages: ids.length });
  await client.cancel(consumerTag);
}

test("a failed message is found by its id, and replayed", async ({ ui, page, broker, client }) => {
  await fail(broker, client, ["pay-1", "pay/2?"]);
  await ui.logIn();
  await page.keyboard.press("/");
  await page.keyboard.type(" pay/2? \n");
  const events = ui.card("Timeline").locator("strong");
  await expect(events).toHaveText([
    "Published",
    "Delivered, attempt 1",
    "Attempt 1 failed",
    "Delivered, attempt 2",
    "Attempt 2 failed",
    "Out of retries",
  ]);
  await expect(ui.card("Timeline")).toContainText("to test · consumer gateway · user guest");
  await expect(ui.card("Timeline")).toContainText("Its dead letter went to payments.dead.");
  await expect(ui.card("Where it is now")).toContainText("payments.dead");

  await ui.press("Replay");
  await expect(ui.dialog).toContainText("Replay 1 message?");
  await expect(ui.dialog).toContainText("1 back to payments");
  await ui.confirm("Replay");
  await expect(events.last()).toHaveText("Arrived by a replay");
  await expect(ui.card("Timeline").locator("li").last()).toContainText("from payments.dead");
  expect(await drain(client, "payments")).toEqual(["pay/2?"]);
  await ui.press("Refresh");
  await expect(events.last()).toHaveText("Acked");
  expect(await drain(client, "payments.dead")).toEqual(["pay-1"]);
  await ui.follow("test");
  await expect(ui.main.locator("td.name a")).toHaveText(["test"]);
});

test("a header's value finds messages without a ledger, and an unknown id says what to do", async ({ ui, client }) => {
  await client.assertQueue("q");
  await send(client, "q", ["a", "b"], { headers: { tenant: "acme" } });
  await ui.logIn("find?id=acme");
  await expect(ui.main.locator(".opener")).toHaveText(["a", "b"]);
  await expect(ui.card("Messages that mention it")).toContainText("headers.tenant");
  await expect(ui.card("Where it is now")).toBeHidden();
  await ui.open("find?id=nobody");
  await expect(ui.main).toContainText("Nothing was found");
  await expect(ui.main).toContainText("x-ledger-header");
});

test("a message whose id is in a header goes by that, and has a timeline", async ({ ui, client }) => {
  await client.assertQueue("celery", { arguments: { "x-ledger-ttl": "1d", "x-ledger-header": "id" } });
  await send(client, "celery", ["body"], { messageId: undefined, headers: { id: "task-1", tenant: "acme" } });
  await ui.logIn("find?id=acme");
  await expect(ui.main.locator(".opener")).toHaveText(["task-1"]);
  await expect(ui.card("Timeline").locator("strong")).toHaveText(["Published"]);
  await expect(ui.main).toContainText("The timeline is that of task-1, which mentions it.");
});

test("dead letters lead from the overview to their cause, and go back as chosen or all", async ({
  ui,
  broker,
  client,
}) => {
  await fail(broker, client, ["a", "b", "c"]);
  await ui.logIn();
  await expect(ui.card("Needs attention")).toContainText("3 new dead letters in payments.dead");
  await ui.follow("See why they died");
  await expect(ui.main.locator(".chip")).toHaveText("payments · Out of retries3");
  await expect(ui.row("Out of retries").first()).toContainText("Out of retries2");
  await ui.main.getByLabel("Choose b").check();
  await ui.press("Replay the 1 chosen");
  await ui.confirm("Replay");
  expect(await drain(client, "payments")).toEqual(["b"]);

  await send(client, "payments.dead", ["never died"]);
  await ui.press("Replay all");
  await expect(ui.dialog).toContainText("Replay 2 messages?");
  await expect(ui.dialog).toContainText("Left in place: 1");
  await ui.confirm("Replay");
  expect((await drain(client, "payments")).sort()).toEqual(["a", "c"]);
  await expect(ui.main.locator(".opener")).toHaveText(["never died"]);
});

test("an uploaded list is reconciled, and its download holds no formula", async ({ ui, broker, client }) => {
  await fail(broker, client, ["p-dead"]);
  await send(client, "payments", ["p-done", "p-pending", '=HYPERLINK("x")']);
  await client.get("payments", { noAck: true });
  await ui.logIn("queues/%2F/payments");
  await ui.follow("Reconcile");
  await ui.upload("File of ids", "order_id;payment_id\r\n1;p-done\r\n");
  await ui.press("Reconcile");
  await expect(ui.main.getByRole("alert")).toContainText("payment_id");

  await ui.upload(
    "File of ids",
    "\ufeffPayments of May\r\n\r\nAmount;Message ID\r\n1,5;p-done\r\n2;p-pending\r\n3;p-dead\r\n4;p-lost\r\n",
  );
  await ui.press("Reconcile");
  await expect(ui.main.locator(".tile strong")).toHaveText(["1", "1", "1", "1", "1"]);
  await expect(ui.card("Dead")).toContainText("p-deadOut of retries");
  await expect(ui.card("Missing")).toContainText("p-lost");
  expect(String(await ui.download("Download as CSV"))).toContain(`\r\n"'=HYPERLINK(""x"")","unexpected"`);
});

test("delayed messages are shown and cancelled", async ({ ui, broker, client }) => {
  await client.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  for (const messageId of ["d-1", "d-2", "d-3"])
    client.publish("later", "", Buffer.from(""), { messageId, headers: { "x-delay": "1h" } });
  await client.waitForConfirms();
  await ui.logIn("exchanges/%2F/later/messages");
  await ui.press("Remove", ui.row("d-2"));
  await ui.confirm("Delete");
  await expect(ui.main.locator(".opener")).toHaveText(["d-1", "d-3"]);
  await ui.press("Remove all");
  await expect(ui.dialog).toContainText("Remove 2 delayed messages?");
  await ui.confirm("Remove for good");
  expect((await broker.api("GET", "exchanges/%2F/later")).messages_delayed).toBe(0);
});

test("a timeline shows a consumer's copies: a retry, an error queue and a re-drive", async ({ ui, client }) => {
  await client.assertQueue("work", { arguments: { "x-deduplication-window": "1h", "x-ledger-ttl": "1d" } });
  await client.assertQueue("errors");
  const republish = async (message, queue, headers) => {
    await send(client, queue, ["m"], { headers: { ...message.properties.headers, ...headers } });
  };
  const move = async (from, to, headers) => {
    const message = await client.get(from);
    await republish(message, to, headers);
    client.ack(message);
  };
  await send(client, "work", ["m"]);
  await send(client, "work", ["another body"], { messageId: "m" });
  await move("work", "work");
  await move("work", "errors", { "x-exception-message": "declined" });
  await move("errors", "work");
  await republish(await client.get("work", { noAck: true }), "errors", { "x-exception-message": "declined again" });

  await ui.logIn("find?id=m");
  const events = ui.card("Timeline").getByRole("listitem");
  await expect(events).toHaveText([
    /^Published · work/,
    /^A duplicate with another body/,
    /^Delivered/,
    /^Published again by a consumer/,
    /^Retried by its consumer/,
    /^Delivered/,
    /^Set aside by its consumer · workin errors(?! ·)/,
    /^Published again by a consumer/,
    /^Delivered/,
    /^Acked/,
    /^Set aside by its consumer · workin errors · this corrects the ack before it/,
  ]);

  await ui.open("reconcile?queue=work");
  await ui.upload("File of ids", "message_id\nm\n");
  await ui.press("Reconcile");
  await expect(ui.card("Dead")).toContainText("mSet aside by its consumer");
});

test("a dead letter that was finished late is marked, and stays when all are replayed", async ({
  ui,
  broker,
  client,
}) => {
  await client.assertQueue("dead");
  await client.assertQueue("slow", {
    deadLetterExchange: "",
    deadLetterRoutingKey: "dead",
    arguments: { "x-consumer-timeout": "1s", "x-consumer-timeout-action": "requeue", "x-delivery-limit": 0 },
  });
  await send(client, "slow", ["finished", "abandoned"]);
  const finished = await client.get("slow");
  await client.get("slow");
  await expect.poll(() => broker.queue("dead")).toMatchObject({ messages: 2 });
  client.ack(finished);
  await client.checkQueue("slow");

  await ui.logIn("queues/%2F/dead/messages");
  await expect(ui.main.locator(".chip")).toHaveText([
    "slow · Out of retries · Finished late1",
    "slow · Out of retries1",
  ]);
  await ui.press("finished");
  await expect(ui.main.locator(".message")).toContainText("so the work is done");
  await ui.press("Replay all");
  await ui.confirm("Replay");
  await expect(ui.main.locator(".opener")).toHaveText(["finished"]);
  await expect(ui.row("Out of retries Finished late")).toHaveCount(1);
});

test("a search finds a message that waits in a delayed exchange, beyond its first page", async ({ ui, client }) => {
  await client.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  for (let number = 0; number <= 1000; number++) {
    client.publish("later", "", Buffer.from(""), { messageId: `d-${number}`, headers: { "x-delay": "1h" } });
  }
  await client.waitForConfirms();
  await ui.logIn("find?id=d-1000");
  await expect(ui.card("Where it is now")).toContainText("d-1000laterDelayed");
});

test("dead letters stay chosen from page to page, and an opened one says if it is redelivered", async ({
  ui,
  broker,
  client,
}) => {
  await fail(
    broker,
    client,
    Array.from({ length: 51 }, (_, number) => `p-${number}`),
  );
  client.nack(await client.get("payments.dead"));
  await client.checkQueue("payments.dead");
  await ui.logIn("queues/%2F/payments.dead/messages");
  const openers = ui.main.locator(".opener");
  await openers.nth(0).click();
  await openers.nth(1).click();
  await expect(ui.main.locator(".message")).toHaveText([/RedeliveredYes/, /RedeliveredNo/]);
  const chosen = [];
  const chooseFirst = async () => {
    chosen.push(await openers.first().textContent());
    await ui.main.getByRole("checkbox").first().check();
  };
  await chooseFirst();
  await ui.follow("Next");
  await expect(ui.main).toContainText("Chosen on other pages: 1");
  await chooseFirst();
  await ui.press("Replay the 2 chosen");
  await ui.confirm("Replay");
  expect(await drain(client, "payments")).toEqual(chosen);
});
