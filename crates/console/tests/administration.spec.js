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

async function importFile(ui, document) {
  await ui.upload("File", JSON.stringify(document));
  await ui.press("Import");
  await ui.press("Import", ui.dialog);
}

test("an import counts what the file has, gives every remark, and refuses other JSON", async ({ ui, client }) => {
  await client.assertQueue("q", { maxLength: 1 });
  await ui.logIn("definitions?vhost=%2F");
  await importFile(ui, { error: "not_authorised" });
  await expect(ui.dialog.getByRole("alert")).toHaveText("This file has no definitions. Nothing was imported.");
  await ui.press("Cancel");
  await importFile(ui, {
    queues: [{ name: "q", arguments: { "x-max-length": 2 } }, { name: "new" }],
    policies: [{ name: "mirror", pattern: "^$", definition: { "ha-mode": "all" } }],
  });
  await expect(ui.card("Import").getByRole("listitem")).toHaveText([/queue 'q'/, /policy 'mirror'/]);
  await expect(ui.card("Import").locator(".facts")).toHaveText("Queues2Policies1");
  await expect(ui.main).not.toContainText("Everything is imported.");
});

test("the outcome of an import outlasts the session that it ends", async ({ ui }) => {
  await ui.logIn("definitions");
  await importFile(ui, { users: [{ name: "guest", password: "theirs", tags: ["administrator"] }] });
  await expect(ui.main).toContainText("The import has replaced or deleted your account.");
  await expect(ui.main).toContainText("Everything is imported.");
  await ui.fill({ "User name": "guest", Password: "theirs" });
  await ui.press("Log in");
  await expect(ui.card("Import")).toContainText("Users1");
});

test("changing one's own password keeps one logged in, and deleting oneself says so", async ({ ui, page }) => {
  await ui.logIn("users/guest");
  await ui.press("Change", ui.card("Account"));
  await ui.fill({ Password: "another", "The password again": "another" });
  await ui.confirm("Save");
  await expect(page.locator(".toast")).toHaveText("“guest” is saved.");
  await ui.press("Delete");
  await ui.confirm("Delete");
  await expect(page.getByLabel("User name")).toBeVisible();
  await expect(page.locator(".toast")).toHaveText("“guest” is deleted.");
});

test("channels are found by client and user, and consumers by port", async ({ ui, broker, client }) => {
  const worker = await broker.channel("worker-7");
  await client.assertQueue("q");
  await client.consume("q", () => {}, { consumerTag: "other" });
  await worker.consume("q", () => {}, { consumerTag: "wanted" });
  await ui.logIn("channels?name=worker-7");
  await expect(ui.main.locator("tbody tr")).toHaveText([/worker-7/]);
  await ui.open("channels?name=guest");
  await expect(ui.main).toContainText("2 of 2");
  const { peer_port: port } = (await broker.api("GET", "connections")).find(
    (it) => it.user_provided_name === "worker-7",
  );
  await ui.open(`consumers?name=${port}`);
  await expect(ui.main.locator("td.name")).toHaveText(["wanted"]);
});

test.describe(() => {
  test.use({ configuration: ["default_queue_type = quorum"] });

  test("a new virtual host has the broker's default queue type", async ({ ui, broker }) => {
    await ui.logIn("vhosts");
    await ui.press("Add a virtual host");
    await ui.fill({ Name: "eu" });
    await expect(ui.dialog.getByLabel("Default queue type")).toHaveValue("quorum");
    await ui.confirm("Save");
    expect((await broker.api("GET", "vhosts/eu")).default_queue_type).toBe("quorum");

    await ui.press("Change", ui.card("Details"));
    await ui.fill({ "Default queue type": "classic" });
    await ui.confirm("Save");
    await ui.press("Change", ui.card("Details"));
    await ui.fill({ Description: "Europe" });
    await ui.confirm("Save");
    expect((await broker.api("GET", "vhosts/eu")).default_queue_type).toBe("classic");
  });
});
