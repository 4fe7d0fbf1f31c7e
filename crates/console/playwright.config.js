import { chromiumPath } from "./tests/support/broker.js";

export default {
  testDir: "tests",
  fullyParallel: true,
  forbidOnly: true,
  workers: 2,
  reporter: "list",
  // These only end a test that hangs.
  timeout: 180_000,
  expect: { timeout: 30_000 },
  use: { launchOptions: { executablePath: chromiumPath() }, actionTimeout: 30_000, locale: "en-GB" },
};
