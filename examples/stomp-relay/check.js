// Starts the Spring application, and chats in Chromium. STOMP_PORT and WEB_STOMP_PORT are the broker's.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const PATIENCE_MS = 120_000;
const brokerSocket = `ws://127.0.0.1:${process.env.WEB_STOMP_PORT ?? 15674}/ws`;
// Each run has users of its own, since their subscriptions are durable.
const run = Date.now().toString(36);

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Resolves once the application has said that it serves pages and that its relay is connected. */
function whenReady(application) {
  const awaited = new Set(["The pages are served.", "The relay is connected."]);
  return new Promise((resolve, reject) => {
    createInterface(application.stdout).on("line", (line) => {
      if (!awaited.delete(line)) console.log(line);
      if (awaited.size === 0) resolve();
    });
    application.on("exit", () => reject(new Error("The application has ended.")));
    setTimeout(() => reject(new Error("The application is not ready.")), PATIENCE_MS).unref();
  });
}

async function chat(browser, port) {
  async function join(name, options = {}) {
    const page = await browser.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    await page.goto(`http://127.0.0.1:${port}/?${new URLSearchParams({ name: `${name}-${run}`, ...options })}`);
    await page.getByText("Connected").waitFor();
    return page;
  }
  async function say(page, text) {
    await page.getByLabel("Line").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  }
  /** Waits for the last of the lines, and then there must be no others. */
  async function expectLines(page, ...expected) {
    const lines = page.getByRole("listitem");
    await lines.nth(expected.length - 1).waitFor();
    const shown = await lines.allTextContents();
    assert.deepEqual(
      shown.map((line) => line.replace(`-${run}`, "")),
      expected,
    );
  }

  const [ann, bob, cat] = await Promise.all([join("ann"), join("bob"), join("cat", { broker: brokerSocket })]);
  const lines = ["ann: Grüße"];
  await say(ann, "Grüße");
  for (const page of [ann, bob, cat]) await expectLines(page, ...lines);
  console.log("ok a controller's message reaches every page");

  await say(cat, "Hello");
  lines.push("cat: Hello");
  for (const page of [ann, bob, cat]) await expectLines(page, ...lines);
  console.log("ok a page on the broker's own WebSocket takes part");

  await say(bob, "long ".repeat(50));
  await expectLines(bob, ...lines, "The server: A line has at most 140 characters.");
  await bob.getByRole("button", { name: "Leave" }).click();
  await bob.getByText("Away").waitFor();
  await say(ann, "Where is Bob?");
  await expectLines(ann, ...lines, "ann: Where is Bob?");
  console.log("ok a user destination reaches only its page");

  await expectLines(await join("bob"), "ann: Where is Bob?");
  console.log("ok a durable subscription has what was missed, and nothing that was acked");
}

const port = await freePort();
const jar = "target/leveret-stomp-relay-example-1.0.0.jar";
// Without the optimising compiler, it starts sooner.
const application = spawn("java", ["-XX:TieredStopAtLevel=1", "-jar", jar, `--server.port=${port}`], {
  stdio: ["ignore", "pipe", "inherit"],
});
let browser;
try {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  [browser] = await Promise.all([chromium.launch({ executablePath }), whenReady(application)]);
  await chat(browser, port);
} finally {
  await browser?.close();
  application.kill("SIGKILL");
}
