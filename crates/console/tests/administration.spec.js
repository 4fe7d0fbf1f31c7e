import { expect, send, test } from "./support/fixtures.js";

test("a user is added, given permissions and limits, changed and deleted", async ({ ui, broker }) => {
  await ui.logIn("users");
  await ui.press("Add a user");
  await ui.fill({ Name: "app", Password: "secret", "The password again": "secert" });
  await ui.dialog.getByLabel("monitoring").check();
  await ui.press("Save");
  await expect(ui.dialog).toContainText("The two passwords differ.");
  await ui.fill({ "The password again": "secret" });
  await ui.confirm("Save");

  await ui.press("Grant", ui.card("Permissions"));
  await ui.fill({ Configure: "", Write: "^app" });
  await ui.confirm("Save");
  await ui.press("Grant", ui.card("Topic permissions"));
  await ui.fill({ Exchange: "amq.topic", Read: "^eu" });
  await ui.confirm("Save");
  await ui.press("Change", ui.card("Limits"));
  await ui.fill({ Connections: "3" });
  await ui.confirm("Save");
  await ui.press("Change", ui.card("Account"));
  await ui.dialog.getByLabel("policymaker").check();
  await ui.confirm("Save");
  expect(await broker.api("GET", "permissions/%2F/app")).toMatchObject({ configure: "", write: "^app", read: ".*" });
  expect(await broker.api("GET", "topic-permissions/%2F/app")).toMatchObject([{ exchange: "amq.topic", read: "^eu" }]);
  expect(await broker.api("GET", "user-limits/app")).toMatchObject([{ value: { "max-connections": 3 } }]);
  const self = await fetch(`${broker.url}/api/whoami`, { headers: { authorization: `Basic ${btoa("app:secret")}` } });
  expect((await self.json()).tags).toEqual(["policymaker", "monitoring"]);

  for (const card of ["Topic permissions", "Permissions"]) {
    await ui.press("Revoke", ui.card(card));
    await ui.confirm("Revoke");
    await expect(ui.card(card)).toContainText("None yet");
  }
  await ui.press("Delete");
  await ui.confirm("Delete");
  expect(await broker.api("GET", "users/app")).toBeUndefined();
});

test("a virtual host is added, narrows the pages, and is deleted only by its name", async ({
  ui,
  page,
  broker,
  client,
}) => {
  await client.assertQueue("of-the-default");
  await ui.logIn("vhosts");
  await ui.press("Add a virtual host");
  await ui.fill({ Name: "eu/west", Tags: "a, b", "Default queue type": "quorum" });
  await ui.confirm("Save");
  expect(await broker.api("GET", "vhosts/eu%2Fwest")).toMatchObject({ tags: ["a", "b"], default_queue_type: "quorum" });
  await broker.api("PUT", "queues/eu%2Fwest/q", { durable: true });
  await broker.api("POST", "exchanges/eu%2Fwest/amq.default/publish", { routing_key: "q", payload: "" });

  await ui.open("queues");
  await expect(ui.main.locator("td.name")).toHaveCount(2);
  await page.getByLabel("Narrow to a virtual host").selectOption("eu/west");
  await expect(ui.main.locator("td.name")).toHaveText(["q"]);

  await ui.open("vhosts/eu%2Fwest");
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("Delete eu/west and its 1 message?");
  await ui.fill({ "Type its name to confirm": "eu" });
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("That is not its name.");
  await ui.fill({ "Type its name to confirm": "eu/west" });
  await ui.confirm("Delete");
  await ui.open("queues");
  await expect(ui.main.locator("td.name")).toHaveText(["of-the-default"]);
});

test("definitions go out as a file and come back in", async ({ ui, broker, client }) => {
  await client.assertQueue("q", { maxPriority: 3 });
  await ui.logIn("definitions");
  const file = await ui.download("Download");
  await client.deleteQueue("q");

  await ui.upload("File", "{ not JSON");
  await ui.press("Import");
  await ui.press("Import", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("line 1");
  await ui.press("Cancel");
  await ui.upload("File", file);
  await ui.press("Import");
  await ui.confirm("Import");
  await expect(ui.main).toContainText("Everything is imported.");
  expect((await broker.queue("q")).arguments["x-max-priority"]).toBe(3);
});

test("a connection is found by its client's name, and closed for a reason that the client hears", async ({
  ui,
  broker,
  client,
}) => {
  const worker = await broker.channel("worker-7");
  await client.assertQueue("q");
  await send(client, "q", ["a", "b"]);
  await worker.consume("q", () => {}, { consumerTag: "tag-1" });
  const closed = new Promise((resolve) => worker.connection.on("close", resolve));
  await ui.logIn("consumers");
  await expect(ui.row("tag-1")).toContainText("worker-7");
  await ui.open("connections");
  await ui.fill({ "Filter by name": "worker" });
  await expect(ui.main.locator("td.name a")).toHaveText(["worker-7"]);
  await ui.follow("worker-7");
  await ui.press("Close");
  await expect(ui.dialog).toContainText("2 unacked messages go back to their queues.");
  await ui.fill({ Reason: "维护 now" });
  await ui.confirm("Close the connection");
  expect((await closed).message).toContain("维护 now");
});
