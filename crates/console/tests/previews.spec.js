// What a repair's preview says, that the repair does no more, and what is kept when something comes between.

import { drain, expect, ids, send, test } from "./support/fixtures.js";

const TO_B = { "Which messages": "All messages", Queue: "b" };

async function preview(ui, button, values) {
  await ui.press(button);
  await ui.fill(values);
  await ui.press("Preview");
}

async function logInAgain(page) {
  await page.locator("[name=username]").fill("guest");
  await page.locator("[name=password]").fill("guest");
  await page.keyboard.press("Enter");
}

test.beforeEach(({ client }) => client.assertQueue("q"));

test("a target's TTL is announced for a move, an edit and an import", async ({ ui, client }) => {
  await client.assertQueue("b", { messageTtl: 3_600_000 });
  await send(client, "q", ["a"]);
  const expectWarning = async () => {
    await expect(ui.dialog).toContainText("The queue “b” drops a message after 1h.");
    await expect(ui.dialog.getByRole("button", { name: "Cancel" })).toBeFocused();
    await ui.confirm("Cancel");
  };
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Move…", TO_B);
  await expectWarning();
  await ui.press("a");
  await ui.press("Edit and re-send");
  await ui.dialog.waitFor();
  await ui.fill({ "Send to": "A queue", Queue: "b" });
  await ui.press("Preview");
  await expectWarning();
  await ui.open("queues/%2F/b/publish");
  await ui.press("Import…");
  await ui.upload("File", '{"payload": "imported"}');
  await ui.press("Preview");
  await expectWarning();
});

test("no other message stands in for one that has left since the preview", async ({ ui, client }) => {
  await send(client, "q", ["a", "b", "c", "d"]);
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Delete messages…", { "Message ids": "typo" });
  await expect(ui.dialog).toContainText("nothing matches the ids typo.");
  await ui.fill({ "Message ids": "a\ntypo" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("Nothing matches these ids: typo");
  await ui.press("Back");
  await ui.fill({ "Message ids": "", "At most": "2" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText(/Delete 2 messages\?.*Ids: a, b/);
  await client.get("q", { noAck: true });
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Deleted 1 message. That is fewer than the 2 that were counted.");
  await ui.confirm("Close");
  expect(await drain(client, "q")).toEqual(["c", "d"]);
  await ui.open("repairs");
  await expect(ui.row("Finished in part")).toContainText("That is fewer than the 2");
});

test("a move drops no duplicate and reaches no queue that the preview did not show", async ({ ui, broker, client }) => {
  await client.assertQueue("b", { arguments: { "x-deduplication-window": "1h" } });
  await client.assertQueue("late");
  await client.bindQueue("b", "amq.fanout", "");
  await send(client, "q", ["a"]);
  await ui.logIn("queues/%2F/q/messages");
  const moveAfter = async (change, reason) => {
    await expect(ui.dialog).toContainText("1 to b");
    await change();
    await ui.press("Move");
    await expect(ui.dialog).toContainText(`Left in place: 1 (${reason}, which the preview did not show)`);
    await ui.confirm("Close");
    expect((await broker.queue("q")).messages).toBe(1);
  };
  await preview(ui, "Move…", { "Which messages": "All messages", "Send to": "An exchange", Exchange: "amq.fanout" });
  await moveAfter(() => client.bindQueue("late", "amq.fanout", ""), "it would go to queue 'late'");
  await preview(ui, "Move…", TO_B);
  await moveAfter(() => send(client, "b", ["a"]), "queue 'b' would drop it as a duplicate");
  await preview(ui, "Move…", TO_B);
  await expect(ui.dialog).toContainText("1 dropped, as its queue has it already");
});

test("a move says how many messages it takes out of their wait", async ({ ui, client }) => {
  await client.assertQueue("retries", { arguments: { "x-delayed-retry-intervals": "1h" } });
  await send(client, "retries", ["a", "b"]);
  client.nack(await client.get("retries"));
  await ui.logIn("queues/%2F/retries/messages");
  await preview(ui, "Move…", { ...TO_B, Queue: "q" });
  await expect(ui.dialog).toContainText(/Move 2 messages.*1 message is delayed or waiting. Its target gets it now/);
});

test("an edit's text outlasts the session, the preview and the message", async ({ ui, page, context, client }) => {
  await send(client, "q", ["a"], { contentType: "application/json" });
  await ui.logIn("queues/%2F/q/messages");
  await ui.press("a");
  await ui.press("Edit and re-send");
  await ui.press("Add a header", ui.dialog);
  await ui.fill({ Body: "{mended", Key: "by", Value: "me" });
  await context.clearCookies();
  await ui.press("Preview");
  await expect(ui.main).toContainText("Your session has ended.");
  await logInAgain(page);
  await ui.press("Preview", ui.dialog);
  await expect(ui.dialog).toContainText(/Body, headers\.by.*The body is not valid JSON/);
  await expect(ui.toast).toBeHidden();
  await ui.press("Back");
  await ui.fill({ Body: "{}" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("Body, headers.by");
  await expect(ui.dialog).not.toContainText("not valid JSON");
  await drain(client, "q");
  await ui.press("Send");
  await expect(ui.dialog).toContainText("The message has left the queue");
  await ui.press("Back");
  await expect(ui.dialog.getByLabel("Body", { exact: true })).toHaveValue("{}");
});

test("a binary header cannot be renamed", async ({ ui, client }) => {
  await send(client, "q", ["a"], { headers: { raw: Buffer.from([255, 0]) } });
  await ui.logIn("queues/%2F/q/messages");
  await ui.press("a");
  await ui.press("Edit and re-send");
  await ui.dialog.waitFor();
  await ui.fill({ Key: "renamed" });
  await ui.press("Preview");
  await ui.expectComplaint("Value", "This value is binary");
});

test("a repair is followed again after a new login", async ({ ui, page, context, broker, client }) => {
  await client.assertQueue("b");
  await send(client, "q", ids(1000));
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Move…", { ...TO_B, "Messages a second": "2" });
  await ui.press("Move");
  await expect(ui.dialog).toContainText("of 1,000");
  await context.clearCookies();
  await expect(ui.main).toContainText("Your session has ended.");
  await expect(ui.toast).toBeHidden();
  await logInAgain(page);
  await ui.press("Stop", ui.dialog);
  await expect(ui.dialog).toContainText("It stopped early: guest has stopped it.");
  await expect(ui.dialog).toContainText(`Moved ${(await broker.queue("b")).messages} message`);
});

test("a copy or an import whose answer is lost is not offered again", async ({ ui, page, client }) => {
  await client.assertQueue("b");
  await send(client, "q", ["a"]);
  const loseAnswer = async (action, way) => {
    await ui.dialog.getByRole("button", { name: action, exact: true }).waitFor();
    await page.route(/messages\/(copy|import)/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await ui.press(action);
    await expect(ui.dialog).toContainText("may or may not have been carried out");
    await expect(ui.dialog.getByRole("button")).toHaveText([way, "Close"]);
    await ui.confirm(way);
  };
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Copy…", TO_B);
  await loseAnswer("Copy", "Go to Repairs");
  await expect(ui.main).toContainText("Copied 1 message.");
  await ui.open("queues/%2F/b/publish");
  await ui.press("Import…");
  await ui.upload("File", '{"payload": "imported"}');
  await ui.press("Preview");
  await loseAnswer("Import", "Go to the queue");
  await expect(ui.main.locator(".excerpt")).toHaveText(["a", "imported"]);
});

test("a pause asks again if a limit has come meanwhile", async ({ ui, broker }) => {
  await ui.logIn("queues/%2F/q");
  await ui.press("Pause");
  await expect(ui.dialog).toContainText("Messages with an expiration of their own go on expiring.");
  await broker.api("PUT", "policies/%2F/short", { pattern: "^q$", definition: { "max-length": 5 } });
  await ui.press("Pause");
  await expect(ui.dialog).toContainText(/Nothing was done.*max-length 5/);
  expect((await broker.queue("q")).paused).toBeFalsy();
  await ui.confirm("Pause");
  expect((await broker.queue("q")).paused).toBe(true);
});

test("a target that is deleted during a repair is named within one sentence", async ({ ui, client }) => {
  await client.assertQueue("b");
  await send(client, "q", ids(1000));
  await ui.logIn("queues/%2F/q/messages");
  await preview(ui, "Copy…", { ...TO_B, "Messages a second": "2" });
  await ui.press("Copy");
  await expect(ui.dialog).toContainText("of 1,000");
  await client.deleteQueue("b");
  await expect(ui.dialog).toContainText(/It stopped early: there is no queue “b” in \/\.(?!\.)/);
});
