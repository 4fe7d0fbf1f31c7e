"""The workloads of `bench/compare` over MQTT, STOMP and AMQP 1.0, and the settings that make them fair to each peer."""

from trial import Figures, Trial

# That of `reliable`: unconfirmed publishes, and unacked deliveries.
WINDOW = 1000
RATES = ["rate", "broker_cpu_us", "client_cores", "peak_rss_mib"]
FIELDS = {
    **{
        f"{scheme}-{load}": RATES
        for scheme in ("mqtt", "stomp", "amqp10")
        for load in ("reliable", "transient")
    },
    **{f"mqtt-idle-qos{qos}": ["messages", "kib_each", "idle_cores"] for qos in (0, 1)},
    **{f"mqtt-fanout-qos{qos}": ["fanout_p50_ms", "fanout_max_ms"] for qos in (0, 1)},
}
# At QoS 1, RabbitMQ opens two files for a subscriber that gets a message, so it cannot have as many as at QoS 0.
IDLE_QOS1_SUBSCRIBERS = 5000
MOSQUITTO_SETTINGS = (
    f"max_inflight_messages {WINDOW}",
    "max_queued_messages 0",
    "set_tcp_nodelay true",
    "persistence true",
)
# RabbitMQ has no keys for its windows of AMQP 1.0. It renews credit and the session's window when half is used.
AMQP10_WINDOWS = {"max_link_credit": WINDOW, "max_queue_credit": WINDOW, "max_incoming_window": 2 * WINDOW}


def scheme(workload: str) -> str:
    return workload.partition("-")[0]


def brokers_for(workload: str) -> list[str]:
    if scheme(workload) != "mqtt":
        return ["classic", "quorum", "leveret"]
    # Only a durable session can have a quorum queue.
    return ["classic", *(["quorum"] if workload == "mqtt-reliable" else []), "mosquitto", "leveret"]


def config(workload: str, name: str) -> tuple[str, ...]:
    """Lines of rabbitmq.conf for the broker `name`."""
    if scheme(workload) != "mqtt":
        return ()
    if name == "leveret":
        return (f"mqtt.prefetch = {WINDOW}",)
    return f"mqtt.prefetch = {WINDOW}", f"mqtt.durable_queue_type = {name}", "mqtt.mailbox_soft_limit = 0"


def measure(trial: Trial, workload: str, subscribers: int | None) -> Figures:
    if trial.scheme == "amqp10" and trial.broker.name == "rabbitmq":
        calls = (f"application:set_env(rabbit, {key}, {value})" for key, value in AMQP10_WINDOWS.items())
        trial.broker.ctl("eval", ", ".join(calls) + ".").check_returncode()
    time = "--time", str(trial.seconds)
    name, _, qos = workload.partition("-qos")
    if not qos:
        return trial.bench(workload.partition("-")[2], *time)
    subscribers = subscribers or (IDLE_QOS1_SUBSCRIBERS if workload == "mqtt-idle-qos1" else None)
    count = ("--consumers", str(subscribers)) if subscribers else ()
    rest = time if name == "mqtt-idle" else ("--warmup", str(trial.seconds))
    return trial.bench(name, "--mqtt-qos", qos, *count, *rest)
