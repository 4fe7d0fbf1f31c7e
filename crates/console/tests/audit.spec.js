import { expect, ids, send, test } from "./support/fixtures.js";

test("the trail is filtered, paged, opened and exported, and its texts stay text", async ({ ui, broker, client }) => {
  const name = "<img src=x onerror=alert(1)>";
  for (const limit of [10, 20]) {
    await broker.api("PUT", `policies/%2F/${encodeURIComponent(name)}`, {
      pattern: "^$",
      definition: { "max-length": limit },
    });
  }
  for (const queue of ids(55)) await client.assertQueue(queue);
  await ui.logIn("audit");
  await ui.fill({ Action: "queue.created", "Since (UTC)": "soon" });
  await ui.press("Filter");
  await ui.expectComplaint("Since (UTC)", "This takes a time such as");
  await ui.fill({ "Since (UTC)": "2h" });
  await ui.press("Filter");
  await expect(ui.row("queue.created")).toHaveCount(50);
  await ui.follow("Older");
  await expect(ui.main.locator(".opener")).toHaveCount(5);
  expect(
    String(await ui.download("Export as JSON Lines"))
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).name),
  ).toEqual(ids(55));

  await ui.fill({ Action: "policy" });
  await ui.press("Filter");
  await expect(ui.row(name)).toHaveCount(2);
  await ui.main.locator(".opener").first().click();
  await expect(ui.main.locator(".message")).toContainText('{"max-length":10} → {"max-length":20}');
  expect(String(await ui.download("Export as CSV"))).toMatch(/^\ufeffid,time,user,.*\n(.*policy\.set.*\n){2}$/);

  await ui.open("audit?address=nonsense");
  await expect(ui.main.getByRole("alert")).toContainText("This takes an IP address");
});

test.describe(() => {
  test.use({ timezoneId: "Asia/Shanghai" });

  test("times are in UTC, an entry is in words, and an export takes what is typed", async ({ ui, broker, client }) => {
    await client.assertQueue("q");
    await send(client, "q", ["a", "b"]);
    await broker.api("POST", "queues/%2F/q/messages/delete", { ids: ["a", "b"], limit: 5 });
    await ui.logIn("audit");
    const offered = await ui.main.getByLabel("Action").evaluate(({ list }) => [...list.options].map((it) => it.value));
    const { entries } = await broker.api("GET", "audit");
    expect(offered).toEqual(expect.arrayContaining(entries.map(({ action }) => action)));
    await ui.fill({ Action: "messages.deleted" });
    const { time } = JSON.parse(await ui.download("Export as JSON Lines"));
    await expect(ui.main.locator(".opener")).toHaveText(["messages.deleted"]);
    await expect(ui.main.locator("td time")).toContainText(time.slice(11, 19));
    await ui.press("messages.deleted");
    await expect(ui.main.locator(".message")).toContainText("Which messagesMessage idsa, bAt most5");
  });
});

test.describe(() => {
  test.use({ configuration: ["audit.enabled = false"] });

  test("the page says that the trail is off", async ({ ui }) => {
    await ui.logIn("audit");
    await expect(ui.main).toContainText("The audit trail is switched off");
  });
});

test.describe(() => {
  test.use({ configuration: ["audit.max_size = 1MiB"] });

  test("the page says that entries were dropped", async ({ ui, broker }) => {
    const queues = ids(5000, "q".repeat(200)).map((name) => ({ name, durable: true }));
    await broker.api("POST", "definitions/%2F", { queues });
    await expect.poll(async () => (await broker.api("GET", "audit?limit=1")).trail.dropped).toBeGreaterThan(0);
    await ui.logIn("audit");
    await expect(ui.main).toContainText(/The trail has reached its size of 1 MiB\. [\d,]+ entries were dropped/);
  });
});
