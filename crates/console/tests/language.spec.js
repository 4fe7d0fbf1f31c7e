import chinese from "../web/locales/zh-CN.js";
import { expect, send, test } from "./support/fixtures.js";
import { textsInSource } from "./support/texts.js";

test("every text has a translation with the same blanks, and none is left over", () => {
  expect(Object.keys(chinese).sort()).toEqual(textsInSource().sort());
  const blanks = (text) => String([...new Set(text.match(/\{\w+\}/g))].sort());
  expect(Object.entries(chinese).filter(([english, text]) => blanks(english) !== blanks(text))).toEqual([]);
});

test.describe(() => {
  test.use({ locale: "zh-CN" });

  test("the console follows the browser's language, unless another is chosen", async ({ ui, page, client }) => {
    await client.assertQueue("订单");
    await send(client, "订单", ["一"]);
    await ui.logIn();
    await expect(page.locator("html")).toHaveAttribute("lang", "zh-CN");
    await expect(ui.card("需要关注")).toContainText("订单 正在堆积，且没有消费者");
    await page.getByRole("button", { name: "偏好设置" }).click();
    await ui.fill({ 语言: "English" });
    await ui.press("保存");
    await expect(ui.card("Needs attention")).toContainText("订单 is growing, and has no consumer");
  });
});
