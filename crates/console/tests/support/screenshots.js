// Pictures of every page, after a minute of the shop's traffic: npm run screenshots -- DIRECTORY

import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "@playwright/test";

import { Broker, chromiumPath } from "./broker.js";
import { openShop, shopPages } from "./shop.js";

const LOOKS = {
  light: { viewport: { width: 1280, height: 880 } },
  dark: { viewport: { width: 1280, height: 880 }, colorScheme: "dark", locale: "zh-CN" },
  phone: { viewport: { width: 390, height: 800 } },
};

const directory = process.argv[2] ?? "test-results/screenshots";
const broker = await new Broker().start();
const sell = await openShop(broker);
const traffic = setInterval(() => sell(Math.round(16 + 7 * Math.sin(Date.now() / 7000) + 4 * Math.random())), 200);
const browser = await chromium.launch({ executablePath: chromiumPath() });
try {
  await sleep(65_000);
  for (const [look, options] of Object.entries(LOOKS)) {
    const page = await browser.newPage(options);
    const shoot = (name) => page.screenshot({ path: `${directory}/${look}-${name}.png`, fullPage: look !== "phone" });
    await page.addInitScript(() => localStorage.setItem("leveret.range", "60"));
    await page.goto(broker.url);
    await page.locator("[name=username]").fill("guest");
    await page.locator("[name=password]").fill("guest");
    await shoot("login");
    await page.keyboard.press("Enter");
    await page.locator(".page").waitFor();
    for (const [name, address] of Object.entries(await shopPages(broker))) {
      await page.goto(`${broker.url}/#/${address}`);
      await page.reload();
      await page.locator("main h1").waitFor();
      if (["queue-dead-letters", "audit"].includes(name)) await page.locator(".opener").first().click();
      await shoot(name);
    }
  }
} finally {
  clearInterval(traffic);
  await browser.close();
  await broker.dispose();
}
