import { faults } from "./support/accessibility.js";
import { Broker } from "./support/broker.js";
import { expect, ids, send, test } from "./support/fixtures.js";

test("a shovel shows why it is blocked, its backlog and its rate, and is deleted", async ({ ui, broker, client }) => {
  await client.assertQueue("from");
  await client.assertQueue("to", { arguments: { "x-max-length": 2, "x-overflow": "reject-publish" } });
  await send(client, "from", ids(5));
  await broker.api("PUT", "parameters/shovel/%2F/mover", {
    value: { "src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-queue": "to" },
  });
  await ui.logIn();
  await expect(ui.card("Needs attention")).toContainText("The shovel mover is blocked");
  await ui.follow("See the links");
  const cell = (title) => ui.row("mover").locator(`[data-title=${title}]`);
  await expect(cell("State")).toContainText("Blockedthe destination refuses messages");
  await expect(cell("Backlog")).toHaveText("3");
  await expect(cell("Rate")).toHaveText("0/s");

  await client.consume("to", () => {}, { noAck: true });
  await expect(cell("Forwarded")).toHaveText("5");
  await expect(async () => {
    await send(client, "from", ids(5));
    await expect(cell("Rate")).not.toHaveText("0/s", { timeout: 500 });
  }).toPass();

  await ui.press("Delete");
  await ui.confirm("Delete");
  await expect(ui.main).toContainText("None yet");
});

test("a federation link shows that it is down without its password, and is restarted and deleted", async ({
  ui,
  page,
  broker,
  client,
}) => {
  const upstream = await new Broker().start();
  try {
    await client.assertExchange("orders", "topic");
    await broker.api("PUT", "parameters/federation-upstream/%2F/europe", {
      value: { uri: `amqp://hush:hush@127.0.0.1:${upstream.listeners.AMQP}`, "reconnect-delay": 3600 },
    });
    const definition = { "federation-upstream": "europe" };
    await broker.api("PUT", "policies/%2F/federated", { pattern: "^orders$", definition });
    await ui.logIn();
    await expect(ui.card("Needs attention")).toContainText("The link from europe to orders is down");
    await ui.follow("See the links");
    await expect(ui.row("europe")).toContainText(/Down.*ACCESS_REFUSED/);
    expect(await page.content()).not.toContain("hush:");
    expect(await faults(page)).toEqual([]);

    await upstream.addUser("hush", "");
    await ui.press("Restart");
    await ui.confirm("Restart");
    await expect(ui.row("europe")).toContainText("Running");

    await ui.press("Delete");
    await expect(ui.dialog).toContainText("Delete the upstream europe?Its 1 link ends.");
    await ui.confirm("Delete");
    await expect(ui.main).toContainText("None yet");
  } finally {
    await upstream.dispose();
  }
});

test("the queue of a downstream that is away is a finding", async ({ ui, client }) => {
  const queue = "federation: orders -> europe";
  await client.assertQueue(queue, { arguments: { "x-internal-purpose": "federation" } });
  await send(client, queue, ids(3));
  await ui.logIn();
  await expect(ui.card("Needs attention")).toContainText(`${queue} is growing, and its downstream is away`);
});
