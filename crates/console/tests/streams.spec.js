import { faults, LOOKS } from "./support/accessibility.js";
import { expect, ids, send, test } from "./support/fixtures.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const OFFSETS = "queues/%2F/log/stream/offsets";

/** `log` has 120 messages. `billing` has stored offset 20, and the consumer `audit` holds the first five. */
async function fill(broker, client) {
  await client.assertQueue("log", { arguments: { "x-queue-type": "stream", "x-max-age": "7D" } });
  await send(client, "log", [...ids(119), MARKUP]);
  await broker.api("PUT", `${OFFSETS}/billing`, { next_offset: 20 });
  await client.prefetch(5);
  const wanted = { "x-stream-offset": "first", "x-stream-consumer-name": "audit" };
  await client.consume("log", () => {}, { consumerTag: "auditor", arguments: wanted });
}

/** Retention overtakes an offset of that name in `short`. */
async function overtake(broker, client, name) {
  const limits = { "x-max-length-bytes": 1, "x-stream-max-segment-size-bytes": 1 };
  await client.assertQueue("short", { arguments: { "x-queue-type": "stream", ...limits } });
  await broker.api("PUT", `queues/%2F/short/stream/offsets/${encodeURIComponent(name)}`, { next_offset: 0 });
  for (const id of ids(4)) await send(client, "short", [id]);
}

test("a stream is added with its retention, and offers nothing that it cannot do", async ({ ui, broker }) => {
  await ui.logIn("new/queues");
  await ui.fill({ Name: "log", Type: "stream" });
  await expect(ui.main.getByLabel("Auto-delete")).toBeHidden();
  await ui.fill({ "Maximum age": "7", "Maximum size": "2GiB" });
  await ui.press("Add");
  await ui.expectComplaint("Maximum age", "7D");
  await ui.fill({ "Maximum age": "7d" });
  await ui.press("Add");
  await expect(ui.main.locator(".tiles")).toContainText("7d · 2 GiB");
  expect((await broker.queue("log")).arguments).toMatchObject({ "x-queue-type": "stream", "x-max-age": "7D" });
  await expect(ui.main.locator(".heading button")).toHaveText(["Pause", "Delete"]);
  await expect(ui.main.locator(".tabs a")).toHaveText(["Summary", "Messages", "Publish", "Bindings", "Settings"]);

  await ui.follow("Settings");
  await expect(ui.row("Message TTL")).toBeHidden();
  await ui.press("Change: Maximum age");
  await ui.fill({ "Maximum age": "12h" });
  await ui.press("Preview");
  await ui.confirm("Apply");
  expect((await broker.queue("log")).stream.max_age_ms).toBe(12 * 3_600_000);
});

test("each reader has its lag, and a stored offset is moved and forgotten", async ({ ui, broker, client }) => {
  await fill(broker, client);
  await ui.logIn("queues/%2F/log");
  await expect(ui.row("auditor").locator("[data-title=Lag]")).toHaveText("115");
  await expect(ui.card("Stored offsets").getByRole("row", { name: /audit/ })).toContainText("In use");
  await expect(ui.row("billing").locator("[data-title=Lag]")).toHaveText("100");
  await expect(ui.card("Needs attention")).toBeHidden();

  await ui.press("Move: billing");
  await ui.fill({ "Go on at": "1,000" });
  await ui.press("Move");
  await ui.expectComplaint("Go on at", "The nearest is 120");
  await ui.fill({ "Go on at": "-3" });
  await ui.confirm("Move");
  await expect(ui.row("billing").locator("[data-title=Lag]")).toHaveText("3");
  await ui.press("Forget: billing");
  await ui.confirm("Forget");
  expect((await broker.api("GET", OFFSETS)).map(({ name }) => name)).toEqual(["audit"]);
});

test("a stream that nobody reads gets no warning", async ({ ui, client }) => {
  await client.assertQueue("log", { arguments: { "x-queue-type": "stream" } });
  await client.bindQueue("log", "amq.topic", "#");
  await send(client, "log", ids(3));
  await ui.logIn();
  await expect(ui.main).toContainText("Nothing needs attention.");
  await expect(ui.main).toContainText("3 of them in streams");
  for (const address of ["queues", "routing"]) {
    await ui.open(address);
    await expect(ui.main).toContainText("log");
    await expect(ui.main.locator(".warning")).toHaveCount(0);
  }
});

test.describe(() => {
  test.use({ timezoneId: "Asia/Tokyo" });

  test("a stream is read in pages, from an offset or a local time", async ({ ui, broker, client }) => {
    await fill(broker, client);
    await ui.logIn("queues/%2F/log/messages");
    const first = ui.main.locator("td[data-title=Offset]").first();
    const goTo = async (place) => {
      await ui.press("Go to an offset or a time");
      await ui.fill({ "Start at": place });
      await ui.press("Show");
    };
    for (const [step, offset] of [
      ["Next", "50"],
      ["The newest", "70"],
      ["Previous", "20"],
    ]) {
      await ui.follow(step);
      await expect(first).toHaveText(offset);
    }
    await goTo("119");
    await ui.press(MARKUP, ui.main);
    await expect(ui.main.locator("pre")).toHaveText(MARKUP);
    // Taken for UTC, it would be hours after the last message.
    await goTo(new Date(Date.now() + 8 * 3_600_000).toISOString().slice(0, 16).replace("T", " "));
    await expect(first).toHaveText("0");
    await goTo("soon");
    await ui.expectComplaint("Start at", "neither an offset nor a time");
  });
});

test("an overtaken offset is a finding, and a user who may not read gets no buttons", async ({
  ui,
  broker,
  client,
}) => {
  await overtake(broker, client, MARKUP);
  await broker.addUser("ann", "management", { read: "^$" });
  await ui.logIn("", "ann");
  await expect(ui.card("Needs attention")).toContainText(`The stored offset ${MARKUP} has missed 3 messages`);
  await ui.follow("See its consumers");
  await expect(ui.row(MARKUP).locator("[data-title=Missed]")).toHaveText("3");
  await expect(ui.card("Stored offsets").locator("button, a")).toHaveCount(0);
});

for (const [look, options] of Object.entries(LOOKS)) {
  test.describe(look, () => {
    test.use(options);

    test("no page of a stream has a serious violation", async ({ ui, page, broker, client }) => {
      await fill(broker, client);
      await overtake(broker, client, "billing");
      await ui.logIn();
      await ui.main.locator(".findings li").waitFor();
      const found = [];
      for (const address of ["short", "log/settings", "log/get", "log/messages?from=115", "log"]) {
        await ui.open(`queues/%2F/${address}`);
        found.push(...(await faults(page)));
      }
      await ui.main.locator("td.control button").first().click();
      await ui.dialog.waitFor();
      expect([...found, ...(await faults(page))]).toEqual([]);
    });
  });
}
