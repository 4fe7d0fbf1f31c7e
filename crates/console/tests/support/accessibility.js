// What axe and a few plain checks find wrong with the open page, and the looks in which pages are checked.

import axe from "axe-core";

export const LOOKS = {
  "light, on a desk": { colorScheme: "light" },
  "dark and in Chinese, on a phone": { colorScheme: "dark", locale: "zh-CN", viewport: { width: 360, height: 740 } },
};

export async function faults(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  return page.evaluate(async () => {
    const { violations } = await window.axe.run({ resultTypes: ["violations"], preload: false });
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const { scrollWidth, clientWidth } = document.documentElement;
    return [
      ...serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
      ...(scrollWidth > clientWidth ? ["the page scrolls sideways"] : []),
      ...(document.body.innerText.match(/undefined|NaN|\[object/g) ?? []),
    ];
  });
}
