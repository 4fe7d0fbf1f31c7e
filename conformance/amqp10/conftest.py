"""Fixtures for the tests of AMQP 1.0."""

import pytest

pytest.register_assert_rewrite("amqp10_client", "amqp10_frames")

from amqp10_fixtures import broker, client, declare, dial, queue  # noqa: E402, F401


@pytest.fixture
def address(queue):  # noqa: F811
    return f"/queues/{queue}"
