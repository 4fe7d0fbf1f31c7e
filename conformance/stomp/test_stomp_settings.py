"""The `stomp.*` keys. One case has them all, since RabbitMQ is slow to start."""

import pytest
from operating import EVERYTHING, Api, eventually


@pytest.mark.slow
def test_settings(certificates, dial, dial_raw, protocols_broker_with):
    broker = protocols_broker_with(
        "stomp.default_user = kiosk",
        "stomp.default_pass = s3cret",
        "stomp.default_vhost = shop",
        "stomp.default_topic_exchange = events",
        "stomp.default_nack_requeue = false",
        "stomp.implicit_connect = true",
        "stomp.ssl_cert_login = true",
        "ssl_cert_login_from = common_name",
        "stomp.hide_server_info = true",
        "stomp.max_frame_size = 2000",
    )
    api = Api(broker)
    eventually(lambda: api.get("nodes").status_code, 200)
    api.write("vhosts", "shop")
    for user, password in [("kiosk", "s3cret"), ("client", "unused")]:
        api.write("users", user, json={"password": password, "tags": ""})
    for user in ("guest", "kiosk", "client"):
        api.write("permissions", "shop", user, json=EVERYTHING)
    api.write("exchanges", "shop", "events", json={"type": "topic"})

    watcher = dial(broker, vhost="shop")
    assert "server" not in watcher.connected
    watcher.subscribe("/exchange/events/#", ack="client-individual")

    # The broker refuses a `user-id` that is not the client's own.
    implicit = dial_raw(broker, connect=False)
    implicit.write("SEND\ndestination:/topic/a\nuser-id:kiosk\nreceipt:1\n\nfrom the kiosk\0")
    assert implicit.read()[0] == "RECEIPT"
    watcher.nack(watcher.message())

    files = {"ca_certs": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    tls = {option: certificates / file for option, file in files.items()}
    certified = dial(broker, vhost="shop", user=None, listener="stomp/ssl", tls=tls)
    certified.send("/topic/b", "certified", user_id="client")
    assert watcher.texts(1) == ["certified"]

    implicit.write(f"SEND\ndestination:/topic/a\nreceipt:2\n\n{'x' * 2000}\0")
    assert b"RECEIPT" not in implicit.rest()
