import { once } from "node:events";
import { createServer } from "node:http";

import { expect, send, test } from "./support/fixtures.js";

const MARKUP = "<img src=x onerror=alert(1)>";

test("markup in any name, header or body stays text", async ({ ui, page, broker }) => {
  const [client, name] = [await broker.channel(MARKUP), encodeURIComponent(MARKUP)];
  await ui.logIn("new/queues");
  await ui.fill({ Name: MARKUP, Ledger: "1d" });
  await ui.press("Add");
  await expect(ui.main.getByRole("heading", { level: 1 })).toHaveText(MARKUP);
  await client.assertExchange(MARKUP, "direct");
  await client.bindQueue(MARKUP, MARKUP, MARKUP);
  client.publish(MARKUP, `${MARKUP}?`, Buffer.from(""));
  await send(client, MARKUP, [MARKUP], {
    headers: { [MARKUP]: MARKUP, "x-death": [{ queue: MARKUP, reason: MARKUP }] },
  });

  const queue = `queues/%2F/${name}`;
  for (const address of [
    "",
    "queues",
    `${queue}/bindings`,
    `exchanges/%2F/${name}`,
    "routing",
    "connections",
    `find?id=${name}`,
    `${queue}/messages`,
  ]) {
    await ui.open(address);
    await expect(ui.main).toContainText(MARKUP);
    await expect(ui.main.locator("img")).toHaveCount(0);
  }
  await ui.press(MARKUP);
  await expect(ui.main.locator("pre")).toHaveText(MARKUP);
  await ui.press("Delete");
  await expect(ui.dialog).toContainText(`Delete ${MARKUP} and its 1 message?`);
  await expect(page.locator("img")).toHaveCount(1);
});

test("the login is a cookie that no script reads, and that a logout ends", async ({ ui, page, context, broker }) => {
  await page.goto(broker.url);
  await ui.fill({ "User name": "guest", Password: "wrong" });
  await ui.press("Log in");
  await expect(page.getByRole("alert")).toContainText("The name or the password is wrong.");
  await ui.logIn();
  const cookies = await context.cookies();
  expect(cookies).toMatchObject([{ httpOnly: true, sameSite: "Strict" }]);
  expect(await page.evaluate(() => document.cookie + JSON.stringify([localStorage, sessionStorage]))).not.toMatch(
    /guest|session|token/,
  );

  await page.getByRole("button", { name: "Log out" }).click();
  await expect(page.getByLabel("User name")).toBeVisible();
  await context.addCookies(cookies);
  await page.reload();
  await expect(page.getByLabel("User name")).toBeVisible();
});

test("a page on another port, which shares the cookie, can change nothing", async ({ ui, context, broker, client }) => {
  await client.assertQueue("q");
  await send(client, "q", ["m"]);
  await ui.logIn();
  const site = createServer((_, response) =>
    response.setHeader("content-type", "text/html").end("<p>Another site"),
  ).listen(0, "127.0.0.1");
  await once(site, "listening");
  const other = await context.newPage();
  await other.goto(`http://127.0.0.1:${site.address().port}`);
  const outcomes = await other.evaluate(async (url) => {
    const request = { method: "POST", credentials: "include", body: '{"count": 1, "ackmode": "ack_requeue_false"}' };
    const tries = [{ mode: "no-cors" }, { headers: { "X-CSRF-Token": "-" } }].map((more) =>
      fetch(url, { ...request, ...more }),
    );
    return (await Promise.allSettled(tries)).map(({ value }) => value?.ok ?? false);
  }, `${broker.url}/api/queues/%2F/q/get`);
  site.close().closeAllConnections();
  expect(outcomes).toEqual([false, false]);
  expect((await broker.queue("q")).messages).toBe(1);
});

test("a user sees only what tags and permissions allow", async ({ ui, page, broker, client }) => {
  await broker.api("PUT", "vhosts/other", {});
  await broker.api("PUT", "queues/other/hidden", { durable: true });
  for (const name of ["mine", "theirs"]) {
    await client.assertQueue(name);
    await send(client, name, [`secret-of-${name}`], { correlationId: "both" });
  }
  await broker.addUser("clerk", ["management"], { configure: "", read: "^mine$" });
  await ui.logIn("queues", "clerk");
  await expect(ui.main.locator("td.name")).toHaveText(["mine", "theirs"]);
  await expect(page.getByRole("navigation", { name: "Sections" })).not.toContainText(
    /Users|Virtual hosts|Definitions|Node/,
  );

  await ui.open("queues/%2F/theirs/messages");
  await expect(ui.main).toContainText("An administrator can change your tags and permissions.");
  await expect(ui.main).not.toContainText("secret");
  await ui.open("find?id=both");
  await expect(ui.main.locator(".opener")).toHaveText(["secret-of-mine"]);
  await ui.open("queues/%2F/mine/settings");
  await expect(ui.main.getByRole("button", { name: "Change" })).toHaveCount(0);
  await ui.open("connections");
  await expect(ui.main).toContainText("No connections");
  for (const address of ["users", "nodes", "queues/other/hidden"]) {
    await ui.open(address);
    await expect(ui.main.locator("h1")).toHaveText("You may not see this");
  }
});

test("a user without a tag is told so", async ({ ui, page, broker }) => {
  await broker.addUser("app", []);
  await page.goto(broker.url);
  await ui.fill({ "User name": "app", Password: "app" });
  await ui.press("Log in");
  await expect(page.getByRole("alert")).toContainText("This user has no tag that allows the console.");
});
