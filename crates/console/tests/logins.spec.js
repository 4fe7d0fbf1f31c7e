import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { expect, send, test as base } from "./support/fixtures.js";

const test = base.extend({
  /** It lets in `ann`, who may not touch the queue `private`. `verdict` replaces its answer to a login. */
  // eslint-disable-next-line no-empty-pattern
  async authServer({}, use) {
    const server = createServer(async (request, response) => {
      const form = new URLSearchParams(await text(request));
      if (form.get("username") !== "ann" || form.get("name") === "private") return response.end("deny");
      response.end(request.url === "/user" ? (server.verdict ?? "allow management") : "allow");
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    await use(server);
    server.close();
  },

  async configuration({ authServer }, use) {
    const url = (path) => `auth_http.${path}_path = http://127.0.0.1:${authServer.address().port}/${path}`;
    await use(["auth_backends.1 = internal", "auth_backends.2 = http", ...["user", "vhost", "resource"].map(url)]);
  },
});

test("a backend's user works in the console until the backend refuses it", async ({ ui, page, client, authServer }) => {
  for (const name of ["orders", "private"]) {
    await client.assertQueue(name);
    await send(client, name, [`in ${name}`]);
  }
  await ui.logIn("queues/%2F/orders/messages", "ann");
  await expect(ui.main).toContainText("in orders");
  await ui.open("queues/%2F/private/messages");
  await expect(ui.main).toContainText("You lack the permission “Read” for private.");

  authServer.verdict = "deny";
  await page.evaluate(() => (location.hash = "#/queues"));
  await expect(page.getByText("Your session has ended")).toBeVisible();

  authServer.verdict = "nonsense";
  await ui.fill({ "User name": "ann", Password: "ann" });
  await ui.press("Log in");
  await expect(page.getByRole("alert")).toContainText("auth backend is unavailable");
});
