// The identity provider of the conformance suite, as a process of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const SCRIPT = join(import.meta.dirname, "../../../../conformance/logins/identity_provider.py");

export class Provider {
  #directory = mkdtempSync(join(tmpdir(), "leveret-provider-"));
  #process = spawn("python3", ["-B", SCRIPT, this.#directory], { stdio: ["pipe", "pipe", "inherit"] });

  async start() {
    [this.url] = await once(createInterface(this.#process.stdout), "line");
    return this;
  }

  /** The lines that have a broker trust it. */
  get configuration() {
    return [`auth_oauth2.issuer = ${this.url}`, `auth_oauth2.https.cacertfile = ${join(this.#directory, "ca.pem")}`];
  }

  async dispose() {
    this.#process.stdin.end();
    await once(this.#process, "exit");
    rmSync(this.#directory, { recursive: true });
  }
}
