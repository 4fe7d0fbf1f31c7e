import { expect, send, test } from "./support/fixtures.js";
import { pauseMoveAndAudit } from "./support/flows.js";

test("a refresh leaves typed text, the selection, a dialog and the scroll position alone", async ({
  ui,
  page,
  broker,
  client,
}) => {
  await client.assertQueue("q");
  await page.setViewportSize({ width: 1000, height: 400 });
  await ui.logIn("queues/%2F/q/publish");
  await ui.main.getByText("More properties").click();
  await ui.fill({ Body: "half a thought", "Reply to": "replies" });
  await page.keyboard.press("Shift+Home");
  const state = () =>
    page.evaluate(() => [
      scrollY,
      document.activeElement.name,
      document.activeElement.selectionEnd,
      ...new FormData(document.querySelector("main form")).values(),
    ]);
  const before = await state();
  expect(before[0]).toBeGreaterThan(0);
  await broker.api("PUT", "policies/%2F/p", { pattern: "q", definition: { "max-length": 9 } });
  await expect(ui.main.locator(".badge")).toHaveText(["D", "Lim"]);
  expect(await state()).toEqual(before);

  await ui.open("queues/%2F/q/bindings");
  await ui.press("Add a binding");
  await page.keyboard.type("amq.");
  await client.bindQueue("q", "amq.fanout", "");
  await expect(page.locator("main tbody tr")).toHaveCount(2);
  await page.keyboard.type("topic\n");
  await expect(ui.row("amq.topic")).toBeVisible();
});

test("the charts follow the traffic", async ({ ui, client }) => {
  await client.assertQueue("q");
  await ui.logIn("?range=60");
  await send(client, "q", ["a", "b", "c", "d"]);
  await expect(ui.card("Queued messages").locator(".legend li").first()).toHaveText("Ready4");
  await expect(ui.card("Queued messages").locator(".series-0 polyline")).toHaveAttribute("points", /^100.00,0.00/);
});

test("when the broker goes the figures stay, marked as old, and a new login returns to the page", async ({
  ui,
  page,
  broker,
  client,
}) => {
  await client.assertQueue("q");
  await ui.logIn("queues?name=q");
  await broker.stop();
  await expect(ui.main).toContainText("The broker does not answer.");
  await expect(ui.main.locator("td.name")).toHaveText(["q"]);
  await broker.start();
  await expect(ui.main).toContainText("Your session has ended.");
  await ui.fill({ "User name": "guest", Password: "guest" });
  await page.keyboard.press("Enter");
  await expect(ui.main).toContainText("1 of 1");
});

test("a wrong address says so", async ({ ui }) => {
  await ui.logIn();
  for (const address of ["nothing", "queues/%2F/missing", "queues/%/x", "exchanges/%2F/amq.topic/nothing"]) {
    await ui.open(address);
    await expect(ui.main.locator("h1")).toHaveText("Not found");
  }
});

test("a frozen broker is not said to be running, and an action's outcome is not guessed", async ({
  ui,
  page,
  broker,
  client,
}) => {
  await client.assertQueue("q");
  await page.clock.install();
  await ui.logIn("connections");
  await ui.follow("test");
  await expect(ui.main.locator(".heading .status")).toHaveText("Running");
  await ui.press("Close");
  await ui.dialog.waitFor();
  broker.signal("SIGSTOP");
  await ui.press("Close the connection");
  await expect(async () => {
    await page.clock.fastForward(10_000);
    expect(await page.locator(".heading .status").textContent()).toBe("Unknown");
  }).toPass();
  await expect(page.locator("main")).toContainText("The broker does not answer.");
  await expect(ui.dialog).toContainText("What you sent may still be carried out.");
  await ui.confirm("Close");
  broker.signal("SIGCONT");
  await expect(page.locator(".toast")).toHaveText("The connection is closed.");
});

test("a logout that does not reach the broker says so", async ({ ui, page, context }) => {
  await ui.logIn();
  await context.setOffline(true);
  await expect(ui.card("Needs attention")).toContainText("It is not known whether anything needs attention.");
  await page.getByRole("button", { name: "Log out" }).click();
  await expect(ui.dialog).toContainText("You are still logged in");
  await context.setOffline(false);
  await ui.press("Try again");
  await expect(page.getByLabel("User name")).toBeVisible();
});

test.describe(() => {
  test.use({ configuration: ["management.path_prefix = /ops/broker"] });

  test("the console works under a path prefix, and asks for nothing outside it", async ({
    ui,
    page,
    broker,
    client,
  }) => {
    const paths = [];
    page.on("request", (request) => paths.push(new URL(request.url()).pathname));
    await page.goto(`${broker.url}/ops/broker#/new/queues`);
    await ui.fill({ "User name": "guest", Password: "guest" });
    await ui.press("Log in");
    await ui.fill({ Name: "q" });
    await ui.press("Add");
    await expect(ui.main.locator("h1")).toHaveText("q");
    await send(client, "q", ["m"]);
    await page.reload();
    await ui.follow("Messages");
    await expect(ui.main.locator(".opener")).toHaveText(["m"]);
    await page.getByRole("button", { name: "Log out" }).click();
    await expect(page.getByLabel("User name")).toBeVisible();
    expect(paths.filter((path) => !path.startsWith("/ops/broker/"))).toEqual(["/ops/broker"]);
  });

  test("pauses, repairs, preconditions and the audit trail work under a path prefix", async ({ ui, page, client }) => {
    const paths = [];
    page.on("request", (request) => paths.push(new URL(request.url()).pathname));
    await ui.logIn("", "guest", "/ops/broker");
    await pauseMoveAndAudit(ui, client);
    expect(paths.filter((path) => !path.startsWith("/ops/broker/"))).toEqual([]);
  });
});
