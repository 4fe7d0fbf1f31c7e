// How long an operator waits with 10,000 queues, from the action to the rows on the page: npm run measure

import { chromium } from "@playwright/test";

import { Broker, chromiumPath } from "./broker.js";
import { Console } from "./fixtures.js";

const ROUNDS = 7;

const broker = await new Broker().start();
const browser = await chromium.launch({ executablePath: chromiumPath() });
try {
  const queues = Array.from({ length: 10_000 }, (_, index) => ({ name: `q-${index}`, vhost: "/", durable: true }));
  await broker.api("POST", "definitions", { queues });
  const client = await broker.channel();
  client.sendToQueue("q-7312", Buffer.from("the only one"));
  await client.waitForConfirms();

  const page = await browser.newPage();
  await new Console(page, broker).logIn();

  // A locator would poll too seldom.
  const firstRowIs = (name) =>
    page.waitForFunction((name) => document.querySelector("td.name")?.textContent === name, name);
  const steps = {
    "Load the console at the list of queues": [() => page.goto(`${broker.url}/#/queues`), "q-0"],
    "Sort by ready messages": [() => page.getByRole("button", { name: "Ready" }).click(), "q-7312"],
    "Filter by name": [() => page.getByLabel("Filter by name").fill("q-9999"), "q-9999"],
  };
  const times = Object.fromEntries(Object.keys(steps).map((title) => [title, []]));
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto("about:blank");
    for (const [title, [act, first]] of Object.entries(steps)) {
      const start = performance.now();
      await act();
      await firstRowIs(first);
      times[title].push(Math.round(performance.now() - start));
    }
  }
  for (const [title, list] of Object.entries(times)) {
    list.sort((one, other) => one - other);
    console.log(`${title}: median ${list[ROUNDS >> 1]} ms, worst ${list.at(-1)} ms`);
  }
} finally {
  await browser.close();
  await broker.dispose();
}
