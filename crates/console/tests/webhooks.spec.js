import { once } from "node:events";
import { createServer } from "node:http";

import { expect, send, test } from "./support/fixtures.js";

const SECRET = `whsec_${btoa("twenty-four bytes or more")}`;

test("a webhook is added, watched, changed and deleted, and no secret is shown", async ({
  ui,
  page,
  broker,
  client,
}) => {
  const answers = [200, 500, 410];
  const server = createServer((_, response) => response.writeHead(answers.shift()).end()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const host = `127.0.0.1:${server.address().port}`;
  const url = `http://me:hush@${host}/hush?token=hush`;
  try {
    await ui.logIn("webhooks");
    await ui.press("Add a webhook");
    await ui.fill({ Name: "billing", Queue: "out", URL: "example", Secret: "short" });
    await ui.press("Save");
    await ui.expectComplaint("URL", "begins with http:// or https://");
    await ui.fill({ URL: url });
    await ui.press("Save");
    await expect(ui.dialog).toContainText(`Post the messages of out to http://${host}/…?There is no queue “out”`);
    await ui.press("Save and post");
    await ui.expectComplaint("Secret", "24 or more random bytes");
    await ui.fill({ Secret: SECRET });
    await ui.press("Save");
    await ui.confirm("Save and post");
    await expect(ui.row("billing")).toContainText(`http://${host}/…Waiting for its queue`);

    await client.assertQueue("out", { arguments: { "x-delayed-retry-intervals": "1h" } });
    const retrying = "Retrying1 message waits for a retry.Last error: the answer was 500 Internal Server Error11";
    for (const health of ["Running10", retrying, "Paused"]) {
      await send(client, "out", ["m"]);
      await expect(ui.row("billing")).toContainText(health);
    }

    await ui.open("queues/%2F/out");
    await ui.press("Delete");
    await expect(ui.dialog).toContainText("The webhook billing posts its messages.");
    await ui.open("webhooks");

    await ui.press("Change");
    await ui.dialog.waitFor();
    const typed = await ui.dialog.locator("input").evaluateAll((all) => all.map(({ value }) => value));
    expect(typed).toEqual(["out", "", ""]);
    expect(await page.content()).not.toMatch(/hush|whsec_\w/);
    await ui.fill({ Queue: "mine" });
    const secret = `whsec_${btoa("another key, set by someone else")}`;
    await broker.api("PUT", "parameters/webhook/%2F/billing", { value: { queue: "other", url, secret } });
    await ui.press("Save");
    await ui.press("Save and post");
    await expect(ui.dialog).toContainText("Someone has changed it meanwhile.");
    await ui.press("Back");
    await expect(ui.dialog.getByLabel("Queue")).toHaveValue("mine");
    await ui.fill({ Queue: "out2" });
    await client.assertQueue("out2");
    await send(client, "out2", ["a", "b"]);
    await ui.press("Save");
    await expect(ui.dialog).toContainText("It has 2 messages now");
    await expect(ui.dialog.getByRole("button", { name: "Cancel" })).toBeFocused();
    await client.purgeQueue("out2");
    await ui.confirm("Save and post");
    expect((await broker.api("GET", "parameters/webhook/%2F/billing")).value).toEqual({
      queue: "out2",
      url,
      secret,
    });

    await ui.press("Delete");
    await ui.confirm("Delete");
    await expect(ui.main).toContainText("None yet");
    expect((await broker.queue("out")).messages).toBe(2);
  } finally {
    server.close().closeAllConnections();
  }
});
