import { utimesSync, writeFileSync } from "node:fs";

import { drain, expect, send, test } from "./support/fixtures.js";

test.beforeEach(async ({ client }) => {
  await client.assertQueue("q", { arguments: { "x-ledger-ttl": "1d" } });
  await send(client, "q", ["m-1"]);
  await drain(client, "q");
});

test("a result lists what is done, downloads whole, and is still there after Back", async ({ ui, page }) => {
  const ids = Array.from({ length: 10_002 }, (_, number) => `m-${number}`);
  await ui.logIn("reconcile?queue=q");
  await ui.upload(
    "File of ids",
    Buffer.from(["Name;message_id", ...ids.map((id) => `Müller;${id}`)].join("\r\n"), "latin1"),
  );
  await ui.press("Reconcile");
  await ui.card("Done").getByRole("link", { name: "m-1" }).click();
  await expect(ui.card("Timeline")).toBeVisible();
  await page.goBack();
  const rows = String(await ui.download("Download every id"))
    .trim()
    .split("\r\n");
  expect(rows[1]).toBe('"m-1","done","","3"');
  expect(rows.filter((row) => row.includes('"missing"'))).toHaveLength(10_001);
});

test("a file that was saved again after it was chosen is asked for again", async ({ ui }) => {
  const file = test.info().outputPath("sent.csv");
  const choose = () => ui.main.getByLabel("File of ids").setInputFiles(file);
  writeFileSync(file, "m-2\n");
  utimesSync(file, 1e9, 1e9);
  await ui.logIn("reconcile?queue=q");
  await choose();
  await ui.press("Reconcile");
  await expect(ui.card("Missing")).toContainText("m-2");

  writeFileSync(file, "message_id\nm-1\n");
  await ui.press("Reconcile");
  await ui.expectComplaint("File of ids", "sent.csv has changed or moved since you chose it.");
  await choose();
  await ui.press("Reconcile");
  await expect(ui.main).toContainText("Every id in the file was acked");
});
