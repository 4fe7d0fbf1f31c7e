// Three nodes on loopback.

import { once } from "node:events";
import { createServer } from "node:net";

import { Broker } from "./broker.js";

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** The nodes `a`, which leads, `b` and `c`. */
export async function startCluster(...configuration) {
  const [names, ports] = [["a", "b", "c"], await freePorts(3)];
  const shared = names.map((name, index) => `cluster.peers.${name} = 127.0.0.1:${ports[index]}`);
  shared.push("cluster.secret = only for these tests", "cluster.election_timeout = 3000", ...configuration);
  const start = (name, index) =>
    new Broker().start(...shared, `cluster.node = ${name}`, `cluster.listener = 127.0.0.1:${ports[index]}`);
  return Promise.all(names.map(start));
}
