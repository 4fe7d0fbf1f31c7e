"""Brokers whose logins go to a backend. Each module that needs a chain of its own overrides `broker`."""

from contextlib import ExitStack

import listeners
import pytest
from auth_server import AuthServer
from directory import Directory
from operating import Api, eventually


@pytest.fixture(scope="session")
def auth_server(request):
    with AuthServer(request.config.option.port + 38) as server:
        yield server


@pytest.fixture(scope="module")
def module_broker_with(request, running, certificates):
    """Starts a broker with every listener and the given rabbitmq.conf lines, for all tests of a module."""
    port = request.config.option.port

    def start(*config):
        broker = stack.enter_context(
            running(port + 7, *listeners.every_listener(port + 10, certificates), *config)
        )
        # RabbitMQ answers 500 just after it starts.
        eventually(lambda: Api(broker).get("nodes").status_code in (200, 401), True)
        return broker

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def directory(tmp_path_factory, certificates):
    with Directory(tmp_path_factory.mktemp("slapd"), certificates) as server:
        yield server
