// The texts that the source passes to `t` and `tx`.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { Linter } from "eslint";

const WEB = join(import.meta.dirname, "../../web");

export function textsInSource() {
  const texts = new Set();
  const collect = ({ arguments: [text] }) => texts.add((text.elements?.at(-1) ?? text).value);
  const rules = { collect: { create: () => ({ "CallExpression[callee.name=/^tx?$/]": collect }) } };
  const files = readdirSync(WEB, { recursive: true }).filter(
    (file) => file.endsWith(".js") && file !== join("ui", "text.js"),
  );
  for (const file of files.sort()) {
    new Linter().verify(readFileSync(join(WEB, file), "utf8"), {
      plugins: { texts: { rules } },
      rules: { "texts/collect": "error" },
    });
  }
  return [...texts];
}
