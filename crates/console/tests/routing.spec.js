import { drain, expect, test } from "./support/fixtures.js";

test("an exchange is added, bound, published to, unbound and deleted", async ({ ui, broker, client }) => {
  await client.assertQueue("q");
  await ui.logIn("new/exchanges");
  await ui.fill({ Name: "shop", Type: "topic" });
  await ui.press("Add");
  await ui.follow("Bindings");
  await ui.press("Add a binding");
  await ui.fill({ Destination: "q", "Routing key": "order/#.*" });
  await ui.confirm("Bind");

  await ui.follow("Publish");
  await ui.fill({ "Routing key": "refund", Body: "hello" });
  await ui.press("Publish");
  await expect(ui.main).toContainText("No queue took the message.");
  await ui.fill({ "Routing key": "order/#.new" });
  await ui.press("Publish");
  await expect(ui.main).toContainText("was routed to q.");
  expect(await drain(client, "q")).toEqual(["hello"]);

  await ui.open("queues/%2F/q/bindings");
  await ui.press("Unbind");
  await ui.confirm("Unbind");
  await ui.open("exchanges/%2F/shop");
  await expect(ui.card("The latest that no queue took")).toContainText("refund");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete shop and its 0 bindings?");
  await ui.confirm("Delete");
  expect(await broker.api("GET", "exchanges/%2F/shop")).toBeUndefined();
});

test("the diagram draws circles and dead-letter paths without overlap, and lights a key's way", async ({
  ui,
  broker,
  client,
}) => {
  for (const name of ["work", "retry", "spare"])
    await client.assertExchange(
      name,
      name === "spare" ? "fanout" : "topic",
      name === "work" ? { alternateExchange: "spare" } : {},
    );
  await client.assertQueue("jobs", { deadLetterExchange: "retry" });
  await client.assertQueue("pause", { deadLetterExchange: "work", messageTtl: 1000 });
  for (const name of ["strays", "alone"]) await client.assertQueue(name);
  for (const [queue, exchange, key] of [
    ["jobs", "work", "job.*"],
    ["pause", "retry", "#"],
    ["strays", "spare", ""],
  ])
    await client.bindQueue(queue, exchange, key);
  await client.bindExchange("retry", "retry", "again");

  await ui.logIn("routing");
  await expect(ui.main.locator(".box")).toHaveCount(7);
  await expect(ui.main.locator("g.dead_letter")).toHaveCount(2);
  const boxes = await ui.main
    .locator(".box")
    .evaluateAll((all) => all.map((box) => box.getBoundingClientRect().toJSON()));
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  expect(boxes.filter((a) => boxes.some((b) => overlap(a, b)))).toEqual([]);

  const lit = async () => (await ui.main.locator(".box.taken strong").allTextContents()).sort();
  await ui.fill({ Exchange: "work", "Routing key": "job.print" });
  await ui.press("Try without publishing");
  await expect.poll(lit).toEqual(["jobs", "work"]);
  await ui.fill({ "Routing key": "other" });
  await ui.press("Try without publishing");
  await expect.poll(lit).toEqual(["spare", "strays", "work"]);
  await expect(ui.main).toContainText("It would go to strays.");
  expect((await broker.api("GET", "overview")).queue_totals.messages).toBe(0);

  await ui.open("queues/%2F/alone");
  await ui.follow("See the routing");
  await expect(ui.main.locator(".box strong")).toHaveText(["alone"]);
});

test("a trial lights the key that matched, and is green only if a queue would get the message", async ({
  ui,
  client,
}) => {
  await client.assertQueue("q");
  await client.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  await client.assertExchange("inner", "fanout", { internal: true });
  for (const [exchange, key] of [
    ["amq.topic", "a.*"],
    ["amq.topic", "b.*"],
    ["later", "due"],
    ["inner", ""],
  ]) {
    await client.bindQueue("q", exchange, key);
  }
  await ui.logIn("routing?to=amq.topic&key=b.new");
  await expect(ui.main.locator(".key.taken")).toHaveText(["b.*"]);

  const delay = `headers=${encodeURIComponent('{"x-delay":60000}')}`;
  for (const [query, tone, text] of [
    [`to=later&key=due&${delay}`, "good", "After its delay in later, it goes on to q."],
    [`to=later&key=typo&${delay}`, "warning", "After its delay in later, no queue takes it"],
    ["to=inner", "warning", "a publish to it is refused"],
  ]) {
    await ui.open(`routing?${query}`);
    await expect(ui.main.locator(`.callout.${tone}`)).toContainText(text);
  }

  await ui.open("exchanges/%2F/later/publish");
  await ui.press("Add a header");
  await ui.fill({ "Routing key": "typo", Key: "x-delay", Value: "1h" });
  await ui.press("Publish");
  await expect(ui.main.locator(".callout.warning")).toContainText("was accepted. After its delay in later, no queue");
});
