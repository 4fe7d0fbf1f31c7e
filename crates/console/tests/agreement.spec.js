// An action does no more than the operator has agreed to.

import { drain, expect, ids, send, test } from "./support/fixtures.js";

const DELAYED = ["x-delayed-message", { arguments: { "x-delayed-type": "direct" } }];
const deadLettersTo = (queue) => ({ deadLetterExchange: "", deadLetterRoutingKey: queue });

async function delay(client, bodies, messageId) {
  for (const body of bodies)
    client.publish("later", "", Buffer.from(body), { messageId, headers: { "x-delay": "1h" } });
  await client.waitForConfirms();
}

/** Confirms, and expects the question again. */
async function expectAskedAgain(ui, action, text) {
  await ui.press(action, ui.dialog);
  await expect(ui.dialog).toContainText("Nothing was done.");
  await expect(ui.dialog).toContainText(text);
}

async function previewSetting(ui, label, value) {
  await ui.press(`Change: ${label}`);
  await ui.fill({ [label]: value });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("Apply this to");
}

test("a deletion or a purge asks again if messages have come, and can then be told to take all", async ({
  ui,
  broker,
  client,
}) => {
  await client.assertQueue("q");
  await send(client, "q", ["first"]);
  await ui.logIn("queues/%2F/q");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete q and its 1 message?");
  await send(client, "q", ids(500));
  await expectAskedAgain(ui, "Delete", "Delete q and its 501 messages?");
  await expect(ui.dialog).toContainText("The number of messages has grown from 1 to 501.");
  await expect(ui.dialog.getByRole("button", { name: "Cancel" })).toBeFocused();
  await ui.press("Cancel");

  await ui.press("Purge");
  await expect(ui.dialog).toContainText("Purge 501 messages");
  await send(client, "q", ["late"]);
  await expectAskedAgain(ui, "Purge", "Purge 502 messages");
  expect((await broker.queue("q")).messages).toBe(502);
  await send(client, "q", ["later"]);
  await ui.dialog.getByLabel("Go ahead even if there are more by now").check();
  await ui.confirm("Purge");
  expect((await broker.queue("q")).messages).toBe(0);
});

test("removing delayed messages, their exchange or their virtual host takes no more than were counted", async ({
  ui,
  broker,
  client,
}) => {
  await client.assertExchange("later", ...DELAYED);
  await delay(client, ids(58));
  await ui.logIn("exchanges/%2F/later/messages");
  await ui.press("Remove all");
  await expect(ui.dialog).toContainText("Remove 58 delayed messages?");
  await delay(client, ids(20));
  await expectAskedAgain(ui, "Remove for good", "Remove 78 delayed messages?");
  await ui.press("Cancel");

  await ui.press("Delete");
  await expect(ui.dialog).toContainText("78 delayed messages will not be routed");
  await delay(client, ["more"]);
  await expectAskedAgain(ui, "Delete", "79 delayed messages will not be routed");

  await ui.open("vhosts/%2F");
  await ui.press("Delete");
  await ui.fill({ "Type its name to confirm": "/" });
  await send(client, "nowhere", ["undelivered"]);
  await expectAskedAgain(ui, "Delete", "Delete / and its 80 messages?");
  expect((await broker.api("GET", "exchanges/%2F/later")).messages_delayed).toBe(79);
});

test("closing a connection asks again if its exclusive queue has grown", async ({ ui, broker, client }) => {
  await client.assertQueue("own", { exclusive: true });
  const [{ name }] = await broker.api("GET", "connections");
  await ui.logIn(`connections/${encodeURIComponent(name)}`);
  await ui.press("Close");
  await expect(ui.dialog).toContainText("with 0 messages");
  await send(client, "own", ["reply"]);
  await expectAskedAgain(ui, "Close the connection", "with 1 message.");
  expect(await drain(client, "own")).toEqual(["reply"]);
});

test("a limit asks again if messages have come since its preview, in Settings and in Policies", async ({
  ui,
  broker,
  client,
}) => {
  await client.assertQueue("q");
  await send(client, "q", ids(3));
  await ui.logIn("queues/%2F/q/settings");
  await previewSetting(ui, "Maximum length", "5");
  await expect(ui.dialog).not.toContainText("dropped");
  await send(client, "q", ids(200));
  await expectAskedAgain(ui, "Apply", "Up to 198 messages may be dropped");

  await ui.open("new/policies");
  await ui.fill({ Name: "p", Pattern: "^q$", "Maximum length": "203" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("It would govern 1 queue");
  await send(client, "q", ids(7));
  await expectAskedAgain(ui, "Save", "Up to 7 messages may be dropped");
  expect((await broker.queue("q")).messages).toBe(210);
  await ui.confirm("Save");
  await expect.poll(() => broker.queue("q")).toMatchObject({ messages: 203 });
});

test("a preview warns of a TTL that is near, waiting messages, a loop and an expiry", async ({ ui, client }) => {
  await client.assertQueue("q", { arguments: { "x-delayed-retry-intervals": "1h,1h,1h" } });
  await send(client, "q", ids(10));
  for (let message; (message = await client.get("q"));) client.nack(message);
  await client.consume("q", () => {});
  await ui.logIn("queues/%2F/q/settings");
  for (const [label, value, warning] of [
    ["Message TTL", "9m", "Up to 10 messages may be dropped"],
    ["Maximum length", "2", "Up to 8 messages may be dropped"],
    ["Retry limit", "1", "Up to 10 messages may be dropped"],
    ["Queue expiry", "1m", "1 queue will be deleted, with its messages"],
  ]) {
    await previewSetting(ui, label, value);
    await expect(ui.dialog).toContainText(warning);
    await ui.press("Cancel");
  }
});

test("a policy's preview counts what dead letters push out of their queue, matched or not", async ({ ui, client }) => {
  await client.assertQueue("invoices", deadLettersTo("invoices.failed"));
  await client.assertQueue("invoices.failed", { maxLength: 220 });
  await send(client, "invoices", ids(300));
  await send(client, "invoices.failed", ids(40));
  await ui.logIn("new/policies");
  await ui.fill({ Name: "p", Pattern: "^invoices", "Maximum length": "100" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("Up to 240 messages may be dropped");
  await expect(ui.row("invoices.failed").getByRole("cell").last()).toHaveText("40");
  await ui.press("Cancel");
  await ui.fill({ Pattern: "^invoices$" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText(
    /invoices.failed has no room.* up to 200, .* drop 0, .* push out 20 of its own/,
  );
});

test("one delayed message is removed alone, whether it shares its id or has none", async ({ ui, client }) => {
  await client.assertExchange("later", ...DELAYED);
  await delay(client, ["one", "two", "three"], "shared");
  await delay(client, ["fourth", "fifth"]);
  await ui.logIn("exchanges/%2F/later/messages");
  for (const body of ["two", "fourth"]) {
    await ui.press("Remove", ui.row(body));
    await expect(ui.dialog).toContainText("Delete 1 message?");
    await ui.confirm("Delete");
    await expect(ui.row(body)).toBeHidden();
  }
  await expect(ui.main.locator(".excerpt")).toHaveText(["one", "three", "fifth"]);
});

test("Grant asks before it replaces a permission, and a change does not overwrite another's", async ({
  ui,
  broker,
}) => {
  await broker.addUser("ana", [], { configure: "", write: "^orders$", read: "^orders$" });
  await ui.logIn("users/ana");
  await ui.press("Grant", ui.card("Permissions"));
  await ui.press("Save");
  await expect(ui.dialog).toContainText("Replace the permission that ana has?");
  await expect(ui.dialog).toContainText("Write^orders$ → .*");
  await ui.press("Cancel");

  await ui.press("Change", ui.card("Permissions"));
  await ui.fill({ Read: "^mine$" });
  await broker.api("PUT", "permissions/%2F/ana", { configure: "", write: "", read: "^orders$" });
  await expectAskedAgain(ui, "Save", "Someone has changed it meanwhile.");
  await ui.fill({ Read: "^mine$" });
  await ui.confirm("Save");
  expect(await broker.api("GET", "permissions/%2F/ana")).toMatchObject({ configure: "", write: "", read: "^mine$" });
});

test("saving shows another's change to a policy or to overrides first", async ({ ui, broker, client }) => {
  const put = (limit) => broker.api("PUT", "policies/%2F/p", { pattern: "^p$", definition: { "max-length": limit } });
  await put(10);
  await ui.logIn("policies/%2F/p");
  await put(20);
  await ui.press("Preview");
  await expect(ui.dialog).toContainText(/Someone has changed this policy since you opened it.*max-length 20/);
  await put(30);
  await expectAskedAgain(ui, "Save", "max-length 30");
  await broker.api("DELETE", "policies/%2F/p");
  await ui.press("Save");
  await expect(ui.dialog).toContainText("Someone has deleted this policy since you opened it.");
  expect(await broker.api("GET", "policies/%2F/p")).toBeUndefined();

  await client.assertQueue("q");
  await ui.open("queues/%2F/q/settings");
  await previewSetting(ui, "Maximum length", "5");
  await broker.api("PUT", "queues/%2F/q/overrides", { "max-priority": 3 });
  await expectAskedAgain(ui, "Apply", "Someone has changed it meanwhile.");
  await ui.confirm("Apply");
  expect((await broker.queue("q")).overrides).toEqual({ "max-priority": 3, "max-length": 5 });
});

test("a policy asks again if it would now displace another one", async ({ ui, broker, client }) => {
  await client.assertQueue("q");
  await ui.logIn("new/policies");
  await ui.fill({ Name: "p", Pattern: "^q$", Priority: "1", "Maximum priority": "3" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("It would govern 1 queue");
  await broker.api("PUT", "policies/%2F/safe", {
    pattern: "^q$",
    definition: { "dead-letter-exchange": "amq.fanout" },
  });
  await expectAskedAgain(ui, "Save", "1 of them loses a setting.");
  expect((await broker.queue("q")).policy).toBe("safe");
});

test("saving brings back no user or virtual host that someone has deleted", async ({ ui, broker }) => {
  await broker.addUser("ana", ["administrator"]);
  await broker.api("PUT", "vhosts/old", {});
  await ui.logIn();
  for (const [path, card] of [
    ["users/ana", "Account"],
    ["vhosts/old", "Details"],
  ]) {
    await ui.open(path);
    await ui.press("Change", ui.card(card));
    await ui.dialog.waitFor();
    await broker.api("DELETE", path);
    await ui.press("Save");
    await expect(ui.dialog).toContainText("Someone has deleted it meanwhile.");
    expect(await broker.api("GET", path)).toBeUndefined();
  }
});

test("the last administrator is warned before losing the tag or the account", async ({ ui, broker }) => {
  await ui.logIn("users/guest");
  await ui.press("Change", ui.card("Account"));
  await ui.dialog.getByLabel("administrator").uncheck();
  await ui.press("Save");
  await expect(ui.dialog).toContainText("guest is the last administrator.");
  await ui.press("Cancel");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("guest is the last administrator.");
  await ui.press("Cancel");
  await broker.addUser("ana", ["administrator"]);
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("This is you.");
  await expect(ui.dialog).not.toContainText("last administrator");
});

test("deleting another's dead-letter or alternate target warns, and so does naming none", async ({
  ui,
  broker,
  client,
}) => {
  await client.assertExchange("rest", "fanout");
  await client.assertExchange("front", "topic", { alternateExchange: "rest" });
  await client.assertQueue("work", { deadLetterExchange: "rest" });
  await client.assertQueue("kept");
  await client.bindQueue("kept", "rest", "");
  await ui.logIn();
  for (const [address, name] of [
    ["exchanges/%2F/rest", "rest"],
    ["queues/%2F/kept", "kept"],
  ]) {
    await ui.open(address);
    await ui.press("Delete");
    await expect(ui.dialog).toContainText(`${name} takes the dead letters or unroutable messages of front, work.`);
  }

  const absent = "There is no exchange “typo” in /.";
  await ui.open("queues/%2F/work/settings");
  await previewSetting(ui, "Dead-letter exchange", "typo");
  await expect(ui.dialog).toContainText(absent);
  await ui.open("new/policies");
  await ui.fill({ Name: "p", Pattern: ".", "Dead-letter exchange": "amq.default", "Dead-letter routing key": "none" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("There is no queue “none” in /.");
  await ui.open("new/exchanges");
  await ui.fill({ Name: "x", "Alternate exchange": "typo" });
  await ui.press("Add");
  await expect(ui.dialog).toContainText(absent);
  expect(await broker.api("GET", "exchanges/%2F/x")).toBeUndefined();
  await ui.confirm("Add");
  await expect(ui.main.locator("h1")).toHaveText("x");
});

test("an import of definitions says what its policies would cost before it does", async ({ ui, broker, client }) => {
  await client.assertQueue("q");
  await send(client, "q", ids(30));
  await ui.logIn("definitions");
  const document = { policies: [{ vhost: "/", name: "short", pattern: "^q$", definition: { "max-length": 10 } }] };
  await ui.upload("File", JSON.stringify(document));
  await ui.press("Import");
  await expectAskedAgain(ui, "Import", "Up to 20 messages may be dropped or dead-lettered.");
  expect((await client.checkQueue("q")).messageCount).toBe(30);
  await ui.confirm("Import");
  expect((await broker.queue("q")).messages).toBe(10);
});
