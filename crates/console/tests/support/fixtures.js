// Each test has a broker of its own, and fails if the page throws, breaks its policy or asks another host.

import { readFileSync } from "node:fs";

import { test as base, expect } from "@playwright/test";

import { Broker } from "./broker.js";

export class Console {
  constructor(page, broker) {
    Object.assign(this, { page, broker, main: page.getByRole("main"), dialog: page.getByRole("dialog") });
  }

  /** Each user's password is their name. */
  async logIn(address = "", user = "guest", prefix = "") {
    await this.page.goto(`${this.broker.url}${prefix}/#/${address}`);
    await this.page.locator("[name=username]").fill(user);
    await this.page.locator("[name=password]").fill(user);
    await this.page.keyboard.press("Enter");
    await this.page.locator(".shell main h1").waitFor();
  }

  /** Returns once the page has loaded. */
  async open(address) {
    await this.page.evaluate(async (hash) => {
      if (location.hash === hash) return;
      location.hash = hash;
      await new Promise((changed) => addEventListener("hashchange", changed, { once: true }));
    }, `#/${address}`);
    await this.main.locator("h1").waitFor();
  }

  /** The dialog if one is open, or else the page. */
  get front() {
    return this.page.locator("dialog[open], body:not(:has(dialog[open])) main");
  }

  /** By label. */
  async fill(values) {
    for (const [label, value] of Object.entries(values)) {
      const control = this.front.getByLabel(label, { exact: true }).and(this.page.locator("input, select, textarea"));
      const isChoice = await control.evaluate((element) => element.localName === "select");
      await (isChoice ? control.selectOption(value) : control.fill(value));
    }
  }

  press(name, within = this.front) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  follow(name) {
    return this.front.getByRole("link", { name, exact: true }).first().click();
  }

  /** Returns once the dialog has done its work. */
  async confirm(name) {
    await this.press(name, this.dialog);
    await expect(this.dialog).toBeHidden();
  }

  /** What the form says beside that field, which has the focus. */
  async expectComplaint(label, text) {
    const control = this.front.getByLabel(label, { exact: true });
    await expect(control.locator("+ [role=alert]")).toContainText(text);
    await expect(control).toBeFocused();
  }

  get toast() {
    return this.page.locator(".toast");
  }

  card(name) {
    return this.main.getByRole("region", { name, exact: true });
  }

  row(text) {
    return this.front.getByRole("row").filter({ hasText: text });
  }

  upload(label, text) {
    return this.front
      .getByLabel(label, { exact: true })
      .setInputFiles({ name: "upload", mimeType: "text/plain", buffer: Buffer.from(text) });
  }

  async download(button) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.press(button)]);
    return readFileSync(await download.path());
  }
}

export const test = base.extend({
  configuration: [[], { option: true }],

  async broker({ configuration }, use) {
    const broker = await new Broker().start(...configuration);
    await use(broker);
    await broker.dispose();
  },

  async client({ broker }, use) {
    await use(await broker.channel());
  },

  async ui({ page, broker }, use) {
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => {
      if (dialog.type() !== "beforeunload") faults.push(`a script ran: ${dialog.message()}`);
      return dialog.dismiss();
    });
    page.on(
      "console",
      (message) => /Content Security Policy|TrustedHTML/.test(message.text()) && faults.push(message.text()),
    );
    page.on("request", (request) => request.url().includes(broker.url) || faults.push(request.url()));
    await page.addInitScript(() => localStorage.setItem("leveret.refresh", "1"));
    await use(new Console(page, broker));
    expect(faults).toEqual([]);
  },
});

/** Returns once they are confirmed. Each body is its id. */
export async function send(client, queue, ids, options = {}) {
  for (const id of ids) client.sendToQueue(queue, Buffer.from(id), { messageId: id, persistent: true, ...options });
  await client.waitForConfirms();
}

/** So many ids. */
export const ids = (count, prefix = "m") => Array.from({ length: count }, (_, number) => `${prefix}-${number}`);

/** Takes what is ready, and gives the bodies. */
export async function drain(client, queue) {
  const bodies = [];
  for (let message; (message = await client.get(queue, { noAck: true }));) bodies.push(String(message.content));
  return bodies;
}

export { expect };
