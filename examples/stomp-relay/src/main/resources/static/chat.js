// Open /?name=ann. With &broker=ws://127.0.0.1:15674/ws, the page talks to the broker's own WebSocket instead of Spring's.
const options = new URLSearchParams(location.search);
const name = options.get("name") ?? "guest";
const broker = options.get("broker");
const [status, lines, form] = ["[role=status]", "ol", "form"].map((selector) => document.querySelector(selector));

const client = new StompJs.Client({ brokerURL: broker ?? `ws://${location.host}/ws` });

function show(message) {
  const { from, text } = JSON.parse(message.body);
  lines.append(Object.assign(document.createElement("li"), { textContent: `${from}: ${text}` }));
}

client.onConnect = () => {
  if (!broker) client.subscribe("/user/exchange/amq.direct/notices", show);

  // The subscription is durable, so the broker keeps the lines for a user who is away, for up to an hour.
  const durable = { id: name, durable: "true", "auto-delete": "false", "x-expires": "3600000" };
  client.watchForReceipt("subscribed", () => (status.textContent = "Connected"));
  client.subscribe(
    "/topic/room",
    (message) => {
      show(message);
      message.ack();
    },
    { ...durable, ack: "client-individual", receipt: "subscribed" },
  );
};
client.onStompError = (error) => (status.textContent = `Error: ${error.headers.message}`);
client.activate();

form.onsubmit = (event) => {
  event.preventDefault();
  client.publish({
    destination: broker ? "/topic/room" : "/app/say",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ from: name, text: form.elements.text.value }),
  });
  form.reset();
};

document.querySelector("#leave").onclick = async () => {
  await client.deactivate();
  status.textContent = "Away";
};
