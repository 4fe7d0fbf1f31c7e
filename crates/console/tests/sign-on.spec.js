import { faults } from "./support/accessibility.js";
import { Broker } from "./support/broker.js";
import { startCluster } from "./support/cluster.js";
import { test as base, Console, expect } from "./support/fixtures.js";
import { Provider } from "./support/provider.js";

const SCOPE = "rabbitmq.configure:*/mine* rabbitmq.read:*/* rabbitmq.tag:management";
const BUTTON = "Log in with single sign-on";

const test = base.extend({
  provider: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
    async ({}, use) => {
      const provider = await new Provider().start();
      await use(provider);
      await provider.dispose();
    },
    { scope: "worker" },
  ],

  /** Changes what the provider gives out, and tells what it has been asked. */
  async tune({ provider, request }, use) {
    const tune = async (data = {}) => (await request.post(`${provider.url}/settings`, { data })).json();
    await tune({ lifetime: 600, scope: SCOPE, secret: null, nonce: null, user: null, renews: true });
    await use(tune);
  },

  async lines({ provider, tune }, use) {
    await tune();
    await use([
      ...provider.configuration,
      "auth_backends.1 = oauth2",
      "auth_backends.2 = internal",
      "auth_oauth2.resource_server_id = rabbitmq",
      "management.oauth_enabled = true",
      "management.oauth_client_id = console",
    ]);
  },

  /** Starts a broker with more lines, and gives its console. */
  async start({ page, lines }, use) {
    const [brokers, errors] = [[], []];
    page.on("pageerror", (error) => errors.push(error.stack));
    await page.addInitScript(() => localStorage.setItem("leveret.refresh", "1"));
    await use(async (...more) => {
      brokers.push(await new Broker().start(...lines, ...more));
      return new Console(page, brokers[0]);
    });
    await Promise.all(brokers.map((broker) => broker.dispose()));
    expect(errors).toEqual([]);
  },
});

test.use({ ignoreHTTPSErrors: true });

async function goToProvider(ui, address = "/", button = BUTTON) {
  await ui.page.goto(`${ui.broker.url}${address}`);
  await ui.press(button);
  await ui.page.waitForURL(/authorize/);
  return Object.fromEntries(new URL(ui.page.url()).searchParams);
}

const consent = (ui) => ui.page.getByRole("button", { name: "Continue" }).click();
const account = (ui) => ui.page.locator(".account p");
const renewals = async (tune) => (await tune()).calls.refresh_token ?? 0;

async function signOn(ui) {
  await goToProvider(ui);
  await consent(ui);
  await expect(account(ui)).toHaveText("ana");
}

test("a user signs on at RabbitMQ's redirect URI, gets the token's rights, and logs out at the provider too", async ({
  start,
  page,
  tune,
}) => {
  await tune({ secret: "s3cret" });
  const ui = await start(
    "management.path_prefix = /mq",
    "management.oauth_client_secret = s3cret",
    "management.oauth_authorization_endpoint_params.audience = rabbitmq",
  );
  const answers = [];
  await page.exposeFunction("noteAnswer", (text) => answers.push(text));
  await page.addInitScript(() => {
    const plainFetch = window.fetch;
    window.fetch = async (...request) => {
      const answer = await plainFetch(...request);
      await window.noteAnswer(await answer.clone().text());
      return answer;
    };
  });
  expect(await goToProvider(ui, "/mq/#/new/queues")).toMatchObject({
    redirect_uri: `${ui.broker.url}/mq/js/oidc-oauth/login-callback.html`,
    code_challenge_method: "S256",
    audience: "rabbitmq",
  });
  await consent(ui);
  await expect(account(ui)).toHaveText("ana");
  expect(page.url()).toBe(`${ui.broker.url}/mq/#/new/queues`);

  await ui.fill({ Name: "mine" });
  await page.keyboard.press("Enter");
  await page.waitForURL(/queues\/%2F\/mine$/);
  const inReach = await page.evaluate(() => JSON.stringify([document.cookie, localStorage, sessionStorage]));
  expect(answers.join()).toContain("expires_in_ms");
  expect([inReach, ...answers].join()).not.toMatch(/eyJ|s3cret/);

  await ui.press("Log out", page);
  await expect(page.getByRole("button", { name: BUTTON })).toBeVisible();
  expect((await tune()).logouts.at(-1)).toMatchObject({
    post_logout_redirect_uri: `${ui.broker.url}/mq/`,
    id_token_hint: expect.stringMatching(/^eyJ/),
  });
});

test("the console takes no password, unless that is allowed", async ({ start, page, request }) => {
  const ui = await start();
  await page.goto(ui.broker.url);
  await expect(page.getByRole("button")).toHaveText([BUTTON]);
  const data = { username: "guest", password: "guest" };
  expect((await request.post(`${ui.broker.url}/api/session`, { data })).status()).toBe(403);
  expect((await request.post(`${ui.broker.url}/login`, { form: { access_token: "x" } })).status()).toBe(403);
});

test("each resource server has a button, beside the password", async ({ start, page }) => {
  const ui = await start(
    "management.oauth_disable_basic_auth = false",
    "auth_oauth2.resource_servers.1.id = prod",
    "management.oauth_resource_servers.prod.label = <b>Production</b>",
    "management.oauth_resource_servers.prod.oauth_client_id = other",
  );
  expect((await goToProvider(ui, "/", "Log in with <b>Production</b>")).client_id).toBe("other");
  await page.goto(ui.broker.url);
  await expect(page.getByRole("button")).toHaveCount(3);
  expect(await faults(page)).toEqual([]);
  await ui.logIn();
});

test("a login that is not this browser's, or is refused, says so and begins no session", async ({
  start,
  page,
  tune,
}) => {
  const ui = await start();
  const alert = page.getByRole("alert");
  await goToProvider(ui);
  await page.goto(page.url().replace("state=", "state=x"));
  await consent(ui);
  await expect(alert).toContainText("the state is not that of the login");

  await goToProvider(ui);
  await page.goto(page.url().replace("code_challenge=", "code_challenge=x"));
  await consent(ui);
  await expect(alert).toContainText("invalid_grant");

  await goToProvider(ui);
  await page.locator("[name=user]").fill("");
  await consent(ui);
  await expect(alert).toContainText("access_denied");

  for (const [settings, cause] of [
    [{ scope: "rabbitmq.read:*/*" }, "no scope that allows the console"],
    [{ lifetime: -5 }, "has refused the token"],
    [{ nonce: "another" }, "the nonce"],
  ]) {
    await tune(settings);
    await goToProvider(ui);
    await consent(ui);
    await expect(alert).toContainText(cause);
  }
  expect((await page.context().cookies()).filter(({ name }) => name.startsWith("leveret_session"))).toEqual([]);
});

test("a token is renewed with its new scopes, and the session ends once it no longer is", async ({ start, tune }) => {
  await tune({ lifetime: 8 });
  const ui = await start();
  await signOn(ui);
  const before = await renewals(tune);
  await tune({ scope: `${SCOPE} rabbitmq.tag:administrator` });
  await expect(ui.page.getByRole("link", { name: "Audit" })).toBeVisible();
  await expect.poll(() => renewals(tune)).toBeGreaterThanOrEqual(before + 2);
  const { entries } = await ui.broker.api("GET", "audit?action=user.authentication.success");
  expect(entries.map(({ user }) => user)).toEqual(["ana"]);

  await tune({ user: "eve" });
  await expect(ui.main).toContainText("Your session has ended");
});

test("a provider's portal can post a token", async ({ start, page, provider }) => {
  const portal = `${provider.url}/portal`;
  const ui = await start(
    "management.oauth_initiated_logon_type = idp_initiated",
    `management.oauth_provider_url = ${provider.url}/logout?post_logout_redirect_uri=${portal}?console=x`,
  );
  await page.goto(ui.broker.url);
  await ui.press(BUTTON);
  await page.waitForURL(/portal\?console=x$/);
  await page.goto(`${portal}?console=${ui.broker.url}`);
  await consent(ui);
  await expect(account(ui)).toHaveText("ana");
});

test("a login through a follower outlasts a change of leader, and is still renewed", async ({ page, lines, tune }) => {
  const nodes = await startCluster(...lines);
  try {
    await expect.poll(() => nodes[1].api("GET", "whoami").catch(() => null)).toBeTruthy();
    const ui = new Console(page, nodes[1]);
    await signOn(ui);
    await nodes[0].stop();
    await tune({ scope: "rabbitmq.tag:monitoring" });
    const renew = async () => {
      const { csrf_token } = await (await fetch("api/session", { headers: { "X-CSRF-Token": "-" } })).json();
      return (await fetch("api/oauth/renew", { method: "POST", headers: { "X-CSRF-Token": csrf_token } })).json();
    };
    await expect.poll(() => page.evaluate(renew)).toMatchObject({ name: "ana", tags: ["monitoring"] });
  } finally {
    await Promise.all(nodes.map((node) => node.dispose()));
  }
});
