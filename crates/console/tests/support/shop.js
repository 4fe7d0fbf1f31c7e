// A shop's broker on a bad day: every kind of object, and several kinds of trouble.

const QUEUES = {
  "orders.new": { "x-max-priority": 5, "x-deduplication-window": "1h" },
  "orders.email": { "x-message-ttl": 3_600_000 },
  "payments.capture": {
    "x-delayed-retry-intervals": "20ms,50ms",
    "x-ledger-ttl": "7d",
    "x-dead-letter-exchange": "failures",
  },
  "payments.failed": {},
  "accounts.postings": { "x-group-by": "header:account", "x-delayed-retry-intervals": "10m" },
  "invoices.render": { "x-consumer-timeout": "30m" },
  "analytics.events": {},
};

const BINDINGS = [
  ["shop", "orders.new", "order.created"],
  ["shop", "orders.email", "order.*"],
  ["shop", "invoices.render", "payment.captured"],
  ["payments", "payments.capture", "capture"],
  ["payments", "accounts.postings", "posting"],
  ["events", "analytics.events", ""],
  ["failures", "payments.failed", ""],
];

async function declare(broker, channel) {
  for (const [name, type] of [
    ["shop", "topic"],
    ["payments", "direct"],
    ["events", "fanout"],
    ["failures", "fanout"],
  ]) {
    await channel.assertExchange(name, type);
  }
  await channel.assertExchange("reminders", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  for (const [name, table] of Object.entries(QUEUES)) await channel.assertQueue(name, { arguments: table });
  for (const [exchange, queue, key] of BINDINGS) await channel.bindQueue(queue, exchange, key);
  await channel.bindExchange("events", "shop", "#");
  await channel.bindQueue("orders.email", "reminders", "cart");
  await broker.api("PUT", "vhosts/staging", { description: "Release candidates" });
  await broker.api("PUT", "policies/%2F/orders", {
    pattern: "^orders[.]",
    definition: { "max-length": 100_000, "message-ttl": 86_400_000 },
  });
  await broker.api("PUT", "cluster-name", { name: "shop-production" });
  // Its queue does not exist, so it posts nothing.
  await broker.api("PUT", "parameters/webhook/%2F/receipts", {
    value: { queue: "receipts", url: `${broker.url}/hook`, secret: `whsec_${"A".repeat(32)}` },
  });
  await broker.addUser("checkout", ["management"], { configure: "^orders[.]" });
}

async function consume(broker, client, queue, prefetch, handle) {
  const channel = await broker.channel(client);
  await channel.prefetch(prefetch);
  await channel.consume(queue, (message) => message && handle(channel, message), { consumerTag: client });
}

/** Gives a function that publishes so many more orders. */
export async function openShop(broker) {
  const channel = await broker.channel("checkout");
  await declare(broker, channel);
  const ack = (own, message) => own.ack(message);
  const failing = (isBad) => (own, message) => (isBad(message.properties) ? own.nack(message) : own.ack(message));
  await consume(broker, "fulfilment-1", "orders.new", 50, ack);
  await consume(broker, "fulfilment-2", "orders.new", 50, ack);
  await consume(broker, "mailer", "orders.email", 20, ack);
  await consume(
    broker,
    "card-gateway",
    "payments.capture",
    10,
    failing(({ messageId }) => /^pay-100(03|11|17)$/.test(messageId)),
  );
  await consume(
    broker,
    "bookkeeper",
    "accounts.postings",
    10,
    failing(({ headers }) => headers.account === "ACC-4007"),
  );
  await consume(broker, "pdf-worker-3", "invoices.render", 10, () => {});

  let number = 10_000;
  const publish = (exchange, key, id, options) => {
    const body = {
      order: number,
      amount: { cents: 1250 + ((number * 37) % 9000), currency: "EUR" },
      items: ["carrots", "clover"],
    };
    channel.publish(exchange, key, Buffer.from(JSON.stringify(body)), {
      messageId: `${id}-${number}`,
      persistent: true,
      contentType: "application/json",
      ...options,
    });
  };
  const sell = async (count) => {
    for (const last = number + count; number < last; number++) {
      publish("shop", "order.created", "order", { priority: number % 6 });
      publish("payments", "capture", "pay", { correlationId: `order-${number}`, headers: { tenant: "eu" } });
      publish("payments", "posting", "post", { headers: { account: `ACC-${4000 + (number % 400)}` } });
      if (number % 4 === 0) publish("shop", "payment.captured", "invoice", {});
      if (number % 400 === 0) publish("payments", "refund", "refund", {});
      if (number % 400 === 0) publish("reminders", "cart", "cart", { headers: { "x-delay": 3_600_000 } });
    }
    await channel.waitForConfirms();
  };
  await sell(420);
  await broker.api("POST", "queues/%2F/analytics.events/messages/delete", { id: "invoice-10000" });
  return sell;
}

/** Every page, by a name and its address after `#/`. */
export async function shopPages(broker) {
  const { name } = (await broker.api("GET", "connections")).find((it) => it.user_provided_name === "pdf-worker-3");
  return {
    overview: "",
    attention: "attention",
    queues: "queues",
    "queue-add": "new/queues",
    queue: "queues/%2F/invoices.render",
    "queue-unacked": "queues/%2F/invoices.render/messages?state=unacked",
    "queue-waiting": "queues/%2F/accounts.postings/messages?state=waiting",
    "queue-dead-letters": "queues/%2F/payments.failed/messages",
    undelivered: "queues/%2F/amq.leveret.undelivered",
    "queue-publish": "queues/%2F/orders.new/publish",
    "queue-get": "queues/%2F/orders.new/get",
    "queue-bindings": "queues/%2F/orders.email/bindings",
    "queue-settings": "queues/%2F/orders.email/settings",
    exchanges: "exchanges",
    "exchange-add": "new/exchanges",
    exchange: "exchanges/%2F/payments",
    "exchange-bindings": "exchanges/%2F/shop/bindings",
    "exchange-delays": "exchanges/%2F/reminders/messages",
    routing: "routing?to=shop&key=order.created",
    find: "find?id=pay-10011",
    reconcile: "reconcile",
    repairs: "repairs",
    connections: "connections",
    connection: `connections/${encodeURIComponent(name)}`,
    channels: "channels",
    channel: `channels/${encodeURIComponent(`${name} (1)`)}`,
    consumers: "consumers",
    policies: "policies",
    policy: "policies/%2F/orders",
    webhooks: "webhooks",
    links: "links",
    users: "users",
    user: "users/checkout",
    vhosts: "vhosts",
    vhost: "vhosts/%2F",
    definitions: "definitions",
    audit: "audit",
    node: "nodes",
    api: "api",
    missing: "queues/%2F/missing",
  };
}
