"""`leveret migrate` from a real RabbitMQ, which is the `source`, into the broker under test."""

import pytest
from brokers import RabbitMQ
from listeners import server_files
from migrating import Migration, Side
from operating import EVERYTHING, Api, eventually


@pytest.fixture(scope="session")
def source(request, certificates):
    """It has AMQP and HTTP with and without TLS, and the stream protocol."""
    option = request.config.option
    if option.broker == "rabbitmq":
        pytest.skip("only Leveret has this command")
    config = (
        f"listeners.ssl.1 = 127.0.0.1:{option.port + 33}",
        f"stream.listeners.tcp.1 = 127.0.0.1:{option.port + 32}",
        "management.ssl.ip = 127.0.0.1",
        f"management.ssl.port = {option.port + 34}",
        *server_files("ssl_options", certificates),
        *server_files("management.ssl", certificates),
        "collect_statistics_interval = 500",
    )
    instance = RabbitMQ(option.port + 30, config)
    instance.https_url = f"https://127.0.0.1:{option.port + 34}"
    instance.enable_plugins("rabbitmq_shovel", "rabbitmq_federation")
    with instance.running():
        eventually(lambda: Api(instance).get("nodes").status_code, 200)
        # It lists its plugins only with its first statistics.
        eventually(lambda: "applications" in Api(instance).read("nodes")[0], True)
        yield instance


@pytest.fixture(scope="session")
def broker(request, running, source):
    """A Leveret that has queues keeps its own accounts, so the cases do not depend on their order."""
    port = request.config.option.port
    with running(
        port + 2, f"stream.listeners.tcp.1 = 127.0.0.1:{port + 35}", "max_message_size = 2000000"
    ) as instance:
        Api(instance).write("queues", "/", "in use")
        yield instance


@pytest.fixture
def old(source, name):
    """A new virtual host in RabbitMQ."""
    side = Side(source, name("v"))
    side.api.write("vhosts", side.vhost)
    side.api.write("permissions", side.vhost, "guest", json=EVERYTHING)
    yield side
    side.leave()
    side.api.delete("vhosts", side.vhost)


@pytest.fixture
def new(broker, old):
    """The virtual host of that name in Leveret, which the migration creates."""
    side = Side(broker, old.vhost)
    yield side
    side.leave()
    side.api.delete("vhosts", side.vhost)


@pytest.fixture
def migrate(request, old, new, tmp_path):
    """Starts the command for that virtual host."""
    started = []

    def start(*arguments, **options):
        log = tmp_path / f"run-{len(started)}.log"
        started.append(Migration(request.config.option.broker, old, new, arguments, log, **options))
        return started[-1]

    yield start
    for run in started:
        run.kill()
        print(run.output())
