"""Receipts, ERROR frames, and which of those close the connection."""

import pytest
from operating import drain, eventually

KINDS = "/temp-queue, /exchange, /topic, /queue, /amq/queue, /reply-queue/"
HARMLESS = [
    ("WRONG", {}, "Bad command", 'Could not interpret command "WRONG"\n'),
    ("SEND", {}, "Missing destination", "\"SEND\" must include a 'destination' header\n"),
    ("SUBSCRIBE", {}, "Missing destination", "\"SUBSCRIBE\" must include a 'destination' header\n"),
    (
        "SEND",
        {"destination": "/a/b"},
        "Unknown destination",
        f"'/a/b' is not a valid destination.\nValid destination types are: {KINDS}.\n",
    ),
    ("SEND", {"destination": ""}, "Invalid destination", "Destination cannot be blank"),
    ("SEND", {"destination": "/queue"}, "Invalid destination", "'' is not a valid queue destination\n"),
    (
        "SEND",
        {"destination": "/topic/a/b"},
        "Invalid destination",
        "'/a/b' is not a valid topic destination\n",
    ),
    (
        "SEND",
        {"destination": "/exchange//a"},
        "Invalid destination",
        "'//a' is not a valid exchange destination\n",
    ),
    (
        "SUBSCRIBE",
        {"destination": "/temp-queue/a"},
        "Invalid destination",
        "'/temp-queue/a' is not a valid destination for 'SUBSCRIBE'\n",
    ),
    (
        "SEND",
        {"destination": "a", "message-id": "1"},
        "Invalid header",
        "'message-id' is not allowed on 'SEND'.\n",
    ),
    (
        "SUBSCRIBE",
        {"destination": "/topic/a", "durable": "true"},
        "Missing Header",
        "Header 'id' is required for durable subscriptions",
    ),
    (
        "UNSUBSCRIBE",
        {},
        "Missing destination or id",
        "UNSUBSCRIBE must include a 'destination' or 'id' header",
    ),
    (
        "UNSUBSCRIBE",
        {"id": "/temp-queue/a"},
        "Invalid id",
        "UNSUBSCRIBE 'id' may not start with /temp-queue/\n",
    ),
    (
        "UNSUBSCRIBE",
        {"id": "7"},
        "No subscription found",
        "UNSUBSCRIBE must refer to an existing subscription.\nSubscription to \"id='7'\" not found.\n",
    ),
    ("ACK", {}, "Missing header", '"ACK" must include the "id" header\n'),
    ("NACK", {"id": "1"}, "Invalid header", '"NACK" must include a valid "id" header\n'),
    ("ACK", {"id": "T_1@@s@@1"}, "Subscription not found", 'Message with id "T_1@@s@@1" has no subscription'),
    ("BEGIN", {}, "Missing transaction", "\"BEGIN\" must include a 'transaction' header\n"),
    ("COMMIT", {"transaction": "t"}, "Bad transaction", 'Invalid transaction identifier: "t"\n'),
    ("ABORT", {"transaction": "t"}, "Bad transaction", 'Invalid transaction identifier: "t"\n'),
]


def test_these_errors_leave_the_connection_open(client, queue):
    for command, headers, *error in HARMLESS:
        client.frame(command, headers=headers, receipt="never")
        assert client.error() == tuple(error)
    for headers in ({"ack": "sometimes"}, {"prefetch-count": "many"}):
        client.frame("SUBSCRIBE", headers=headers, destination=queue, id=1)
        assert client.error()[0] == "Processing error"
    client.send(queue, "still open")


def test_a_missing_queue_closes_the_connection(client, queue_name):
    client.frame("SUBSCRIBE", destination=f"/amq/queue/{queue_name}", id=1)
    assert client.error() == ("not_found", f"NOT_FOUND - no queue '{queue_name}' in vhost '/'")
    client.assert_closed()


def test_a_missing_exchange_closes_the_connection(client):
    client.post("/exchange/missing/key", "lost", receipt="never")
    assert client.error() == ("not_found", "NOT_FOUND - no exchange 'missing' in vhost '/'")
    client.assert_closed()


def test_an_id_that_is_in_use_closes_the_connection(client, queue):
    client.subscribe(queue)
    client.frame("SUBSCRIBE", destination=queue, id=1)
    detail = "A subscription identified by 'T_1' already exists."
    assert client.error() == ("Duplicated subscription identifier", detail)
    client.assert_closed()


def test_a_second_ack_closes_the_connection(client, queue):
    client.send(queue, "one")
    client.subscribe(queue, ack="client")
    client.ack(message := client.message())
    client.frame("ACK", headers=client.naming(message))
    assert client.error() == ("precondition_failed", "PRECONDITION_FAILED - unknown delivery tag 1")
    client.assert_closed()


def test_topic_permissions_hold_for_both_directions(api, dial, make_user, vhost):
    user = make_user(vhost)
    own = {"exchange": "amq.topic", "write": r"^{username}\.", "read": r"^{username}\."}
    api.write("topic-permissions", vhost, user.name, json=own)
    assert dial(user=user, vhost=vhost).all_in(f"/topic/{user.name}.a") == []
    for command in ("SEND", "SUBSCRIBE"):
        client = dial(user=user, vhost=vhost)
        client.frame(command, destination="/topic/other.a", id=1)
        message, body = client.error()
        assert (message, "access to topic 'other.a'" in body) == ("access_refused", True)
        client.assert_closed()
    eventually(lambda: api.read("queues", vhost), [])


@pytest.mark.usefixtures("leveret_only")
def test_a_failed_subscription_deletes_only_a_queue_that_it_has_made(api, dial, vhost):
    durable = {"id": 1, "durable": "true", "auto_delete": "false", "exclusive": "false"}
    api.write("queues", vhost, "earlier", json={"durable": True})
    for queue in ("earlier", "new"):
        client = dial(vhost=vhost)
        client.frame("SUBSCRIBE", destination="/exchange/missing", x_queue_name=queue, **durable)
        assert client.error()[0] == "not_found"
        client.assert_closed()
    assert [queue["name"] for queue in api.read("queues", vhost)] == ["earlier"]


def test_each_send_gets_its_receipt_in_order(client, queue):
    for number in range(100):
        client.post(queue, "", persistent="true", receipt=number)
    assert [client.receipt() for _ in range(100)] == [str(number) for number in range(100)]


@pytest.mark.usefixtures("leveret_only")
def test_receipts_and_errors_of_all_frames_keep_their_order(raw, queue, topic):
    heads = [
        f"SEND\ndestination:{queue}\npersistent:true",
        f"SEND\ndestination:{topic}",
        "WRONG",
        "BEGIN\ntransaction:t",
        "SEND\ndestination:/exchange/missing",
        "DISCONNECT",
    ]
    raw.write("".join(f"{head}\nreceipt:{number}\n\n\0" for number, head in enumerate(heads)))
    for number, expected in enumerate(["RECEIPT", "RECEIPT", "ERROR", "RECEIPT", "ERROR"]):
        command, headers, _ = raw.read()
        assert (command, f"receipt-id:{number}" in headers) == (expected, True)
    assert raw.rest().strip() == b""


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("receipt", ["", "receipt:refused\n"], ids=["without a receipt", "with one"])
def test_a_full_queues_refusal_is_an_error_and_no_receipt_follows(ch, raw, queue, queue_name, receipt):
    raw.write(
        f"SEND\ndestination:{queue}\nx-max-length:1\nx-overflow:reject-publish\n\nfits\0"
        f"SEND\ndestination:{queue}\n{receipt}\ndoes not fit\0"
        "DISCONNECT\nreceipt:would vouch for both\n\n\0"
    )
    _, headers, _ = raw.read()
    assert (headers[0], "receipt-id:refused" in headers) == ("message:Message refused", bool(receipt))
    assert raw.rest().strip() == b""
    assert drain(ch, queue_name) == ["fits"]
