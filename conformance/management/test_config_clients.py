"""rabbitmq.conf keys that change what clients and monitoring tools see."""

import re
import time

import pytest
from operating import Api, channel_error, connection_error, ctl, eventually, fill

pytestmark = pytest.mark.slow


@pytest.fixture(scope="class")
def tuned(request, class_broker_with):
    return class_broker_with(
        "management.path_prefix = /mq",
        "message_interceptors.incoming.set_header_timestamp.overwrite = false",
        "message_interceptors.incoming.set_header_routing_node.overwrite = true",
        "channel_max_per_node = 5",
        "consumer_max_per_channel = 2",
        "quorum_queue.property_equivalence.relaxed_checks_on_redeclaration = true",
        "prometheus.tcp.ip = 127.0.0.1",
        f"prometheus.tcp.port = {request.config.option.port + 10008}",
        "prometheus.return_per_object_metrics = true",
        "log.console = true",
    )


class TestKeysForClientsAndMonitors:
    @pytest.fixture
    def ch(self, tuned, connect):
        channel = connect(tuned.amqp_url).channel()
        channel.confirm_delivery()
        return channel

    def test_the_api_is_served_under_the_path_prefix_only(self, tuned):
        url = f"{tuned.http_url}/mq/api/health/checks/local-alarms"
        eventually(lambda: Api(tuned).send("GET", url).status_code, 200)
        assert Api(tuned).get("health", "checks", "local-alarms").status_code == 404

    def test_messages_get_their_time_of_arrival_unless_they_have_one(self, ch):
        ch.queue_declare("readings", durable=True)
        fill(ch, "readings", "21.5")
        fill(ch, "readings", "22", timestamp=7, headers={"timestamp_in_ms": 7001})
        stamped, own = (ch.basic_get("readings", auto_ack=True)[1] for _ in range(2))
        assert stamped.headers["timestamp_in_ms"] == pytest.approx(time.time() * 1000, abs=60_000)
        assert stamped.timestamp == stamped.headers["timestamp_in_ms"] // 1000
        assert (own.timestamp, own.headers["timestamp_in_ms"]) == (7, 7001)

    def test_messages_name_the_node_that_routed_them(self, ch):
        ch.queue_declare("routed", durable=True)
        fill(ch, "routed", "m", headers={"x-routed-by": "forged"})
        assert "@" in ch.basic_get("routed", auto_ack=True)[1].headers["x-routed-by"]

    def test_consumers_on_a_channel_are_limited(self, ch):
        ch.queue_declare("jobs", durable=True)
        for _ in range(2):
            ch.basic_consume("jobs", print)
        with connection_error(530):
            ch.basic_consume("jobs", print)

    def test_channels_on_the_node_are_limited(self, tuned, connect):
        connections = [connect(tuned.amqp_url) for _ in range(2)]
        with connection_error(530, "has reached the maximum allowed limit of (5)"):
            for connection in connections * 4:
                connection.channel()

    def test_a_quorum_queue_may_be_declared_again_as_a_classic_one(self, ch):
        ch.queue_declare("moved", durable=True, arguments={"x-queue-type": "quorum", "x-delivery-limit": 3})
        ch.queue_declare("moved", arguments={"x-queue-type": "classic"})
        with channel_error(406, "x-max-length"):
            ch.queue_declare("moved", arguments={"x-queue-type": "classic", "x-max-length": 1})

    def test_the_plain_metrics_page_names_queues(self, request, tuned, ch):
        if request.config.option.through == "follower":
            pytest.skip("only the leader has the metrics of queues")
        if tuned.name == "rabbitmq":  # The peer starts without this plugin.
            ctl(tuned, "eval", "{ok, _} = application:ensure_all_started(rabbitmq_prometheus).")
        ch.queue_declare("invoices", durable=True)
        url = f"http://{tuned.host}:{tuned.http_port + 7}/metrics"
        series = re.compile(r'^rabbitmq_queue_messages_ready\{.*queue="invoices"', re.M)
        eventually(lambda: bool(series.search(Api(tuned, None).send("GET", url).text)), True)

    def test_the_log_has_the_line_that_container_libraries_wait_for(self, tuned):
        eventually(lambda: "Server startup complete" in tuned.log(), True)
