"""An external user's connection through a follower, across a change of leader. RabbitMQ has no such thing."""

import clusters
import pika
import pytest
import requests
from operating import Api, amqp_url, channel_error, drain


@pytest.fixture(scope="module")
def broker(request, auth_server):
    option = request.config.option
    if option.broker == "rabbitmq":
        pytest.skip("RabbitMQ does not do this")
    lines = ("auth_backends.1 = http", "auth_backends.2 = internal", *auth_server.settings())
    with clusters.create_patient(option.broker, option.port + 7, "follower", lines).running() as cluster:
        yield cluster


def test_the_new_leader_asks_the_backend_and_no_password_is_stored(broker, auth_server, connect, ch, name):
    account, queue = auth_server.add(tags="management"), ch.queue_declare(name(), durable=True).method.queue
    connection = connect(amqp_url(broker, user=account.user))
    confirmed, transacted = connection.channel(), connection.channel()
    confirmed.confirm_delivery()
    confirmed.basic_publish("amq.direct", "", b"")
    transacted.tx_select()
    transacted.basic_publish("", queue, b"staged", pika.BasicProperties(user_id=account.user.name))
    transacted.queue_declare(queue, passive=True)
    with requests.Session() as browser:
        browser.trust_env, url = False, f"{broker.http_url}/api"
        login = browser.post(
            f"{url}/session", json={"username": account.user.name, "password": account.user.password}
        )
        browser.headers["X-CSRF-Token"] = login.json()["csrf_token"]

        account.rule = lambda _, form: form.get("name") != "amq.direct"
        broker.change_leader()
        transacted.tx_commit()
        confirmed.basic_publish("", queue, b"after")
        with channel_error(403):
            confirmed.basic_publish("amq.direct", "", b"")
        assert drain(ch, queue) == ["staged", "after"]
        assert browser.get(f"{url}/whoami").status_code == 401

    assert Api(broker, account.user).read("whoami")["name"] == account.user.name
    files = [file for node in broker.nodes for file in node.data_dir.rglob("*") if file.is_file()]
    assert any(account.user.name.encode() in file.read_bytes() for file in files)
    assert not any(account.user.password.encode() in file.read_bytes() for file in files)
