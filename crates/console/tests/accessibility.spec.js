import { faults, LOOKS } from "./support/accessibility.js";
import { expect, test } from "./support/fixtures.js";
import { openShop, shopPages } from "./support/shop.js";

for (const [look, options] of Object.entries(LOOKS)) {
  test.describe(look, () => {
    test.use(options);

    test("no page has a serious violation, or is wider than the screen", async ({ ui, page, broker }) => {
      await openShop(broker);
      await page.goto(broker.url);
      await page.locator(".login").waitFor();
      const found = { login: await faults(page) };
      await ui.logIn();
      await expect(ui.main.locator(".findings li")).toHaveCount(6);
      for (const [name, address] of Object.entries(await shopPages(broker))) {
        await ui.open(address);
        if (["queue-dead-letters", "audit"].includes(name)) await ui.main.locator(".opener").first().click();
        found[name] = await faults(page);
      }
      await ui.open("policies/%2F/orders");
      await ui.main.locator(".heading .danger").click();
      await ui.dialog.waitFor();
      found.dialog = await faults(page);
      await ui.open("queues/%2F/payments.failed/messages");
      await ui.main.locator(".opener").first().click();
      if (await ui.main.locator(".unfold").isVisible()) await ui.main.locator(".unfold").click();
      for (const opener of [".toolbar .danger", ".payload .button >> nth=-1"]) {
        await ui.main.locator(opener).click();
        await ui.dialog.waitFor();
        found[opener] = await faults(page);
        await page.keyboard.press("Escape");
      }
      expect(Object.entries(found).filter(([, list]) => list.length > 0)).toEqual([]);
    });
  });
}

test("a queue is added and opened by keyboard alone", async ({ ui, page }) => {
  const tabTo = async (name) => {
    const target = page.getByRole("link", { name, exact: true }).first();
    await target.waitFor();
    while (!(await target.evaluate((link) => link === document.activeElement))) await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
  };
  await ui.logIn();
  await tabTo("Queues");
  await tabTo("Add a queue");
  await expect(ui.main.getByLabel("Name", { exact: true })).toBeFocused();
  await page.keyboard.type("jobs\n");
  await tabTo("Settings");
  await expect(page).toHaveURL(/#\/queues\/%2F\/jobs\/settings$/);
});

test("a phone reaches the pages through the menu, and the theme can be chosen", async ({ ui, page }) => {
  await page.setViewportSize({ width: 360, height: 740 });
  await ui.logIn();
  await page.getByRole("button", { name: "Menu" }).click();
  await page.getByRole("link", { name: "Policies" }).click();
  await expect(ui.main.locator("h1")).toHaveText("Policies");
  await page.getByRole("button", { name: "Menu" }).click();
  await page.getByRole("button", { name: "Preferences" }).click();
  await ui.fill({ Theme: "Dark" });
  await ui.confirm("Save");
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
});

test("a phone shows every value of every table without scrolling sideways", async ({ ui, page, broker }) => {
  await openShop(broker);
  await page.setViewportSize({ width: 360, height: 740 });
  const hidden = () =>
    page.locator("td").evaluateAll((cells) => {
      const isInView = ({ width, right }) => width > 0 && right <= innerWidth;
      return cells
        .filter((td) => td.textContent && !isInView(td.getBoundingClientRect()))
        .map((td) => td.dataset.title);
    });
  await ui.logIn();
  const found = {};
  for (const [name, address] of Object.entries(await shopPages(broker))) {
    await ui.open(address);
    found[name] = await hidden();
  }
  await ui.open("new/policies");
  await ui.fill({ Name: "cap", Pattern: "^analytics", "Maximum length": "1" });
  await ui.press("Preview");
  await expect(ui.dialog.locator("[data-title='Messages at risk']")).toBeInViewport();
  found.preview = await hidden();
  expect(Object.entries(found).filter(([, titles]) => titles.length > 0)).toEqual([]);
});
