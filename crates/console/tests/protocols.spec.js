import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";

import { faults } from "./support/accessibility.js";
import { expect, test } from "./support/fixtures.js";

const MQTT_CONNECT = "\x10\x12\0\x04MQTT\x04\0\0\0\0\x06pump-7";
const MQTT_SUBSCRIBE = "\x82\x0c\0\x01\0\x07pumps/#\x01";

async function restart(broker, ...configuration) {
  await broker.stop();
  await broker.start(...configuration);
}

test("an MQTT client shows with its protocol, and its session outlasts it", async ({ ui, page, broker }) => {
  await restart(broker, "mqtt.listeners.tcp.1 = 127.0.0.1:0");
  const device = connect(broker.listeners.MQTT, "127.0.0.1");
  for (const packet of [MQTT_CONNECT, MQTT_SUBSCRIBE]) {
    device.write(packet, "latin1");
    await once(device, "data");
  }
  await ui.logIn("connections");
  await expect(ui.row("pump-7")).toContainText("MQTT 3-1-1");
  await ui.open("mqtt-sessions");
  await expect(ui.row("pump-7")).toContainText(/Online.*pumps\/# QoS 1/);
  expect(await faults(page)).toEqual([]);

  await ui.follow("pump-7");
  await expect(ui.card("Details")).toContainText("Client ID");
  await ui.press("Close");
  await ui.confirm("Close the connection");
  await ui.open("mqtt-sessions");
  await expect(ui.row("pump-7")).toContainText("Offline");
  device.destroy();
});

test("a page of another origin cannot be guest over a WebSocket", async ({ browser, broker }) => {
  await restart(broker, "web_stomp.tcp.listener = 127.0.0.1:0");
  await broker.addUser("ann", "");
  const site = createServer((_, response) => response.end("A site")).listen(0, "127.0.0.1");
  await once(site, "listening");
  const page = await browser.newPage();
  // Chromium takes every name under `localhost` for loopback. The broker trusts only `localhost` itself.
  const answer = async (host, login) => {
    await page.goto(`http://${host}:${site.address().port}/`);
    return page.evaluate(
      ([port, frame]) =>
        new Promise((answered) => {
          const socket = new WebSocket(`ws://127.0.0.1:${port}/ws`, ["v12.stomp"]);
          socket.onopen = () => socket.send(frame);
          socket.onmessage = ({ data }) => answered(data.split("\n")[0]);
        }),
      [broker.listeners["Web STOMP"], `CONNECT\naccept-version:1.2\n${login}\n\0`],
    );
  };
  expect(await answer("localhost", "")).toBe("CONNECTED");
  expect(await answer("other.localhost", "")).toBe("ERROR");
  expect(await answer("other.localhost", "login:ann\npasscode:ann\n")).toBe("CONNECTED");
  await page.close();
  site.close();
});
