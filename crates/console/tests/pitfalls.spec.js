// Odd values, and moments at which a page could mislead.

import { expect, send, test } from "./support/fixtures.js";

test("values that are too long for a float, or of the wrong kind, are shown", async ({ ui, broker, client }) => {
  await broker.api("PUT", "queues/%2F/q", { durable: true });
  await broker.api("PUT", "queues/%2F/q/overrides", '{"max-length": 9223372036854775807}');
  await send(client, "q", ["odd"], {
    headers: { "x-death": [{ queue: "r", reason: { toString: 1 }, time: 1e15, count: "many" }] },
  });
  await ui.logIn("queues/%2F/q/settings");
  await expect(ui.row("Maximum length")).toContainText("9223372036854775807");
  await ui.follow("Messages");
  await ui.press("odd");
  await expect(ui.main.locator(".message")).toContainText('Deathsr{"toString":1}');
});

test("choosing a virtual host leaves another one's queue, and a question names its own", async ({
  ui,
  page,
  broker,
  client,
}) => {
  await broker.api("PUT", "vhosts/staging", {});
  await client.assertQueue("q");
  await ui.logIn("queues/%2F/q");
  await ui.press("Purge");
  await expect(ui.dialog).toContainText("In the virtual host /");
  await ui.press("Cancel");
  await page.getByLabel("Narrow to a virtual host").selectOption("staging");
  await expect(ui.main).toContainText("No queues yet");

  await broker.api("PUT", "vhosts/new", {});
  await ui.open("definitions?vhost=new");
  await ui.upload("File", "{}");
  await ui.press("Import");
  await expect(ui.dialog).toContainText("Import upload into new?");
});

test("a search passes over a virtual host without permission, and finds a timeline by correlation id", async ({
  ui,
  broker,
  client,
}) => {
  await broker.api("PUT", "vhosts/other", {});
  await broker.addUser("watcher", ["monitoring"]);
  await client.assertQueue("q", { arguments: { "x-ledger-ttl": "1d" } });
  await send(client, "q", ["m-1"], { correlationId: "..", headers: { note: "x".repeat(300) } });
  await ui.logIn("find?id=..", "watcher");
  await expect(ui.card("Timeline")).toContainText("Published");
  await ui.open(`find?id=${"x".repeat(300)}`);
  await expect(ui.main.locator("h1")).toContainText("xxx");
  await expect(ui.main.locator(".opener")).toHaveText(["m-1"]);
});

test("questions count the messages that would be lost elsewhere", async ({ ui, client }) => {
  await client.assertQueue("q");
  await client.assertQueue("private", { exclusive: true });
  await client.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  await client.bindQueue("q", "later", ".");
  client.publish("later", ".", Buffer.from(""), { headers: { "x-delay": "1h" } });
  await send(client, "private", ["a", "b"]);
  await ui.logIn("users/guest");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Its exclusive queues are deleted, with 2 messages.");
  await ui.open("queues/%2F/q/bindings");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("1 delayed message may lose its route");
  await ui.press("Cancel");
  await ui.press("Unbind");
  await expect(ui.dialog).toContainText("1 delayed message may lose its route");
  await ui.confirm("Unbind");
  await expect(ui.row("later")).toBeHidden();
});

test("an action that has been sent cannot seem cancelled", async ({ ui, page, client }) => {
  await client.assertQueue("q");
  await ui.logIn("queues/%2F/q");
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/contents?*", (route) => held.then(() => route.continue()));
  await ui.press("Purge");
  await ui.press("Purge", ui.dialog);
  await page.keyboard.press("Escape");
  await expect(ui.dialog.getByRole("button", { name: "Cancel" })).toBeDisabled();
  release();
  await expect(ui.dialog).toBeHidden();
});

test("messages that were taken out can be saved whole", async ({ ui, client }) => {
  await client.assertQueue("q");
  await send(client, "q", ["x".repeat(200_000)], { messageId: "large" });
  await ui.logIn("queues/%2F/q/get");
  await ui.fill({ Afterwards: "Remove them (ack)" });
  await ui.press("Get messages");
  await ui.confirm("Remove them (ack)");
  await ui.press("large");
  await expect(ui.main).toContainText("The first 64 KiB of 195 KiB");
  expect(await ui.download("Download")).toHaveLength(200_000);
  expect(JSON.parse(await ui.download("Download all"))[0].payload).toHaveLength(200_000);
});

test("messages that were taken out outlast another get, a link and the session", async ({
  ui,
  page,
  context,
  client,
}) => {
  await client.assertQueue("q");
  await send(client, "q", ["first", "second"]);
  await ui.logIn("queues/%2F/q/get");
  await ui.fill({ Afterwards: "Remove them (ack)" });
  for (const shown of [["first"], ["second", "first"]]) {
    await ui.press("Get messages");
    await ui.confirm("Remove them (ack)");
    await expect(ui.main.locator(".opener")).toHaveText(shown);
  }
  await ui.follow("Queues");
  const warning = ui.main.locator(".callout.warning");
  await expect(warning).toContainText("the only copy of 2 messages that you took from q");
  await warning.getByRole("link").click();
  await expect(ui.main.locator(".opener")).toHaveText(["second", "first"]);

  // The fixture answers the browser's question with "stay".
  const asked = page.waitForEvent("dialog");
  await page.evaluate(() => void setTimeout(() => location.reload()));
  expect((await asked).type()).toBe("beforeunload");

  await context.clearCookies();
  await ui.follow("Summary");
  await expect(ui.main).toContainText("Your session has ended.");
  expect(JSON.parse(await ui.download("Save as a file")).map(({ payload }) => payload)).toEqual(["first", "second"]);
  await expect(warning).toBeHidden();

  await ui.logIn("queues/%2F/q/get");
  await ui.main.getByRole("button", { name: "Discard" }).first().click();
  await ui.confirm("Discard");
  await expect(ui.main.locator(".opener")).toHaveText(["first"]);
});
