import { drain, expect, send, test } from "./support/fixtures.js";

test("a queue's page shows each value with its source, and changes one after saying what that costs", async ({
  ui,
  broker,
  client,
}) => {
  await client.assertQueue("q", { messageTtl: 3_600_000 });
  await broker.api("PUT", "policies/%2F/caps", {
    pattern: "^q$",
    definition: { "message-ttl": 7_200_000, "max-length": 10 },
  });
  await send(client, "q", ["a", "b", "c"]);
  await ui.logIn("queues/%2F/q/settings");
  await expect(ui.row("Message TTL")).toContainText("1hDeclared with the queuePolicy caps: 2h");

  await ui.press("Change: Maximum length");
  await ui.fill({ "Maximum length": "1" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("Maximum length: 10 → 1Up to 2 messages may be dropped");
  expect((await broker.queue("q")).messages).toBe(3);
  await ui.confirm("Apply");
  await expect(ui.row("Maximum length")).toContainText("1Set on this pagePolicy caps: 10");
  expect(await drain(client, "q")).toEqual(["c"]);

  await ui.press("Change: Message TTL");
  await ui.fill({ "Message TTL": "" });
  await ui.press("Preview");
  await ui.confirm("Apply");
  await ui.press("Reset: Maximum length");
  await ui.confirm("Apply");
  await expect(ui.row("Maximum length")).toContainText("10Policy caps");
  expect((await broker.queue("q")).overrides).toEqual({ "message-ttl": null });
});

test("a policy shows whom it reaches and what they lose, and is then edited and deleted", async ({
  ui,
  broker,
  client,
}) => {
  for (const name of ["orders.eu", "orders.us", "mail"]) await client.assertQueue(name);
  await broker.api("PUT", "policies/%2F/caps", { pattern: "eu$", definition: { "max-length": 10 } });
  await ui.logIn("policies");
  await ui.follow("Add a policy");
  await ui.fill({ Name: "fresh", Pattern: "^orders", Priority: "1", "Message TTL": "10m" });
  await ui.press("Preview");
  await expect(ui.dialog).toContainText("It would govern 2 queues and exchanges.1 of them loses a setting.");
  await expect(ui.row("orders.eu")).toContainText("caps → freshMaximum length: 10 → offMessage TTL: off → 10m");
  expect((await broker.queue("orders.eu")).policy).toBe("caps");
  await ui.confirm("Save");

  await ui.follow("fresh");
  await ui.fill({ "Maximum length": "5" });
  await ui.press("Preview");
  await ui.confirm("Save");
  expect((await broker.queue("orders.us")).effective_policy_definition).toEqual({
    "message-ttl": 600_000,
    "max-length": 5,
  });

  await ui.follow("fresh");
  await ui.press("Delete");
  await expect(ui.row("orders.eu")).toContainText("fresh → caps");
  await ui.confirm("Delete");
  expect((await broker.queue("orders.eu")).policy).toBe("caps");
});

test("editing a policy keeps what the form has no field for, and what was not touched", async ({ ui, broker }) => {
  const definition = {
    "ha-mode": "all",
    "ha-params": ["a"],
    "ledger-ttl": "7d",
    "delayed-retry-intervals": [1000, "2s"],
    "dead-letter-exchange": "",
    "dead-letter-routing-key": "",
  };
  const policy = { pattern: "", "apply-to": "streams", priority: -2, definition };
  await broker.api("PUT", "operator-policies/%2F/old", policy);
  await ui.logIn("operator-policies/%2F/old");
  await ui.press("Preview");
  await ui.confirm("Save");
  expect(await broker.api("GET", "operator-policies/%2F/old")).toEqual({ ...policy, vhost: "/", name: "old" });
});

test("a policy sets the ledger's header, and has an exchange drop what it cannot route", async ({ ui, broker }) => {
  await ui.logIn("new/policies");
  await ui.fill({ Name: "p", Pattern: "^celery$", "Ledger header": "id" });
  await ui.press("Preview");
  await ui.confirm("Save");
  expect((await broker.api("GET", "policies/%2F/p")).definition).toEqual({ "ledger-header": "id" });

  const lossy = { pattern: "^metrics$", "apply-to": "exchanges", definition: { "on-unroutable": "nack" } };
  await broker.api("PUT", "policies/%2F/lossy", lossy);
  await ui.open("policies/%2F/lossy");
  await ui.fill({ "If no queue takes a message": "drop" });
  await ui.press("Preview");
  await ui.confirm("Save");
  expect((await broker.api("GET", "policies/%2F/lossy")).definition).toEqual({ "on-unroutable": "drop" });
});
