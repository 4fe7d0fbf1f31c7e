// A refusal says what the field takes, beside it, and nobody is offered what the broker would refuse them.

import { expect, send, test } from "./support/fixtures.js";

/** Each case is the fields to fill, and the complaint at the first of them. */
async function expectComplaints(ui, action, cases) {
  for (const [values, text] of cases) {
    await ui.fill(values);
    await ui.press(action);
    await ui.expectComplaint(Object.keys(values)[0], text);
    await ui.fill(Object.fromEntries(Object.keys(values).map((label) => [label, ""])));
  }
}

test("a setting that the broker refuses is explained at its field", async ({ ui, client }) => {
  await ui.logIn("new/queues");
  await ui.fill({ Name: "q" });
  await ui.main.getByText("Less common settings").click();
  await expectComplaints(ui, "Add", [
    [{ "Maximum priority": "300" }, "Maximum priority takes a whole number from 0 to 255."],
    [{ "Maximum length": "-1" }, "Maximum length takes a whole number of 0 or more."],
    [{ "Queue expiry": "0" }, "Queue expiry takes a duration from 1 ms to ten years."],
    [{ "Message TTL": "soon" }, "is not a duration"],
    [{ "Dead-letter routing key": "k" }, "Dead-letter routing key needs “Dead-letter exchange” too."],
    [{ "First retry delay": "1s", "Retry delays": "1m" }, "cannot be set together with “Retry delays”"],
    [{ "Longest retry delay": "1s", "First retry delay": "1m" }, "cannot be shorter than “First retry delay”"],
    [{ Name: "amq.mine" }, "reserved for the broker"],
    [{ Name: "x".repeat(256) }, "at most 255 bytes"],
  ]);

  await ui.open("new/policies");
  await ui.fill({ Name: "p", Pattern: "^q", "Maximum priority": "5" });
  await expectComplaints(ui, "Preview", [
    [{ "Maximum length": "-1" }, "takes a whole number of 0 or more"],
    [{ Pattern: "(" }, "“(” is not a regular expression"],
  ]);

  await client.assertQueue("q");
  await ui.open("queues/%2F/q/settings");
  await ui.press("Change: Message TTL");
  await expectComplaints(ui, "Preview", [[{ "Message TTL": "4000d" }, "takes a duration of up to ten years"]]);
  await ui.open("queues/%2F/q/bindings");
  await ui.press("Add a binding");
  await expectComplaints(ui, "Bind", [[{ "From the exchange": "shpo" }, "There is no exchange “shpo” in /."]]);
});

test("a property that the broker refuses is explained at its field", async ({ ui, client }) => {
  await client.assertQueue("q");
  await ui.logIn("queues/%2F/q/publish");
  await ui.main.getByText("More properties").click();
  await ui.fill({ "The body is": "Base64" });
  await expectComplaints(ui, "Publish", [
    [{ Priority: "300" }, "This takes a whole number from 0 to 255."],
    [{ Timestamp: "-1" }, "This takes a whole number of 0 or more."],
    [{ "Expires after": "4000d" }, "up to ten years"],
    [{ "Message id": "x".repeat(256) }, "at most 255 bytes"],
    [{ "User id": "other" }, "your own name, guest"],
    [{ Body: "?" }, "This is not Base64."],
  ]);
});

test.describe(() => {
  test.use({ locale: "zh-CN" });

  test("a refusal is in the user's language", async ({ ui, page, client }) => {
    await client.assertQueue("q");
    await ui.logIn("queues/%2F/q/publish");
    await page.locator("[name=priority]").fill("300");
    await page.keyboard.press("Enter");
    await ui.expectComplaint("优先级", "请填写 0 到 255 之间的整数。");
  });
});

const offers = (ui) => ui.main.locator(".heading .danger, .heading .primary, .tabs a");

test("buttons and tabs follow the user's permissions", async ({ ui, broker, client }) => {
  for (const name of ["mine", "theirs"]) await client.assertQueue(name);
  await client.bindQueue("theirs", "amq.fanout", "");
  await send(client, "mine", ["m"], { headers: { "x-death": [{ queue: "theirs", reason: "rejected" }] } });
  await broker.addUser("clerk", ["management"], { configure: "", write: "", read: "^mine$" });
  await ui.logIn("queues", "clerk");
  await expect(offers(ui)).toHaveText([]);
  await ui.open("queues/%2F/mine/messages");
  await expect(offers(ui)).toHaveText(["Purge", "Summary", "Messages", "Get", "Bindings", "Settings"]);
  await expect(ui.main.getByRole("button", { name: /Replay/ })).toHaveCount(0);
  await ui.open("queues/%2F/theirs/bindings");
  await expect(offers(ui)).toHaveText(["Summary", "Bindings", "Settings"]);
  await expect(ui.main.getByRole("button", { name: /Unbind|Add a binding/ })).toHaveCount(0);
  await ui.open("queues/%2F/theirs/get");
  await expect(ui.main).toContainText("You lack the permission “Read” for theirs.");
  for (const address of ["definitions", "vhosts", "new/policies", "webhooks"]) {
    await ui.open(address);
    await expect(ui.main).toContainText("You need the tag");
  }
});

test("one who only monitors is offered no change", async ({ ui, broker, client }) => {
  await client.assertQueue("q");
  await broker.api("PUT", "users/watcher", { password: "watcher", tags: ["monitoring", "policymaker"] });
  await ui.logIn("connections", "watcher");
  await ui.follow("test");
  await expect(ui.card("Details")).toBeVisible();
  await expect(offers(ui)).toHaveText([]);
  await ui.open("queues/%2F/q/settings");
  await expect(offers(ui)).toHaveText(["Summary", "Bindings", "Settings"]);
  await expect(ui.main.getByRole("button")).toHaveCount(0);
  await ui.open("policies");
  await expect(ui.main.getByRole("link", { name: /Add/ })).toHaveCount(0);
});

test.describe(() => {
  test.use({ configuration: ["management.restrictions.operator_policy_changes.disabled = true"] });

  test("operator policies are not offered where the configuration locks them", async ({ ui }) => {
    await ui.logIn("policies");
    await expect(ui.main.getByRole("link", { name: /Add/ })).toHaveText(["Add a policy"]);
  });
});
