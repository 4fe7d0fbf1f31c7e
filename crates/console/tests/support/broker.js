// The real binary, on ports and in a directory of its own.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

import amqp from "amqplib";

const BINARY = resolve(process.env.LEVERET_BINARY ?? join(import.meta.dirname, "../../../../target/debug/leveret"));

export const chromiumPath = () =>
  process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();

export class Broker {
  #directory = mkdtempSync(join(tmpdir(), "leveret-console-"));
  #ports = { AMQP: 0, HTTP: 0 };
  #process;

  get url() {
    return `http://127.0.0.1:${this.#ports.HTTP}`;
  }

  /** The port of each further listener, by the log's name for it. */
  listeners = {};

  /** After a stop it takes the same ports again. */
  async start(...configuration) {
    writeFileSync(
      join(this.#directory, "leveret.conf"),
      ["prometheus.tcp.listener = none", ...configuration].join("\n"),
    );
    const listeners = Object.entries(this.#ports).flatMap(([kind, port]) => [
      `--${kind.toLowerCase()}`,
      `127.0.0.1:${port}`,
    ]);
    const options = { cwd: this.#directory, env: {}, stdio: ["ignore", "pipe", "inherit"] };
    this.#process = spawn(BINARY, ["serve", "--data-dir", "data", "--config", "leveret.conf", ...listeners], options);
    await new Promise((ready, fail) => {
      let log = "";
      createInterface(this.#process.stdout).on("line", (line) => {
        const [, kind, port] = line.match(/listening for (AMQP|HTTP) .*:(\d+)/) ?? [];
        if (kind) this.#ports[kind] = Number(port);
        const [, name, other] = line.match(/listening for (.*?) +address.*:(\d+)/) ?? [];
        if (name) this.listeners[name] = Number(other);
        if (line.includes("Leveret is ready")) ready();
        log += `${line}\n`;
      });
      this.#process.on("error", fail).on("exit", () => fail(new Error(`the broker ended:\n${log}`)));
    });
    return this;
  }

  /** `SIGSTOP` freezes it, `SIGCONT` lets it go on, and `SIGKILL` crashes it. */
  signal(name) {
    this.#process.kill(name);
  }

  async stop() {
    this.signal("SIGCONT");
    const isRunning = this.#process.exitCode === null && this.#process.signalCode === null;
    if (isRunning && this.#process.kill()) await once(this.#process, "exit");
  }

  async dispose() {
    await this.stop();
    rmSync(this.#directory, { recursive: true });
  }

  /** As `guest`. Undefined for 404. A body that is text goes as it is. */
  async api(method, path, body) {
    const headers = { authorization: `Basic ${btoa("guest:guest")}` };
    const json = typeof body === "string" ? body : JSON.stringify(body);
    const response = await fetch(`${this.url}/api/${path}`, { method, headers, body: json });
    const text = await response.text();
    if (response.status === 404) return undefined;
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  queue(name) {
    return this.api("GET", `queues/%2F/${encodeURIComponent(name)}`);
  }

  async addUser(name, tags, { configure = ".*", write = ".*", read = ".*" } = {}) {
    await this.api("PUT", `users/${name}`, { password: name, tags });
    await this.api("PUT", `permissions/%2F/${name}`, { configure, write, read });
  }

  /** A channel with confirms, on a new connection of that name. */
  async channel(name = "test") {
    const connection = await amqp.connect(`amqp://127.0.0.1:${this.#ports.AMQP}`, {
      noDelay: true,
      clientProperties: { connection_name: name },
    });
    // Tests close connections from the console, and the broker at their end.
    connection.on("error", () => {});
    return connection.createConfirmChannel();
  }
}
