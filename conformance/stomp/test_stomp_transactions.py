"""BEGIN, COMMIT and ABORT."""

import pytest
from operating import depth, drain


def test_several_transactions_are_open_at_once(client, queue):
    for transaction in "xyz":
        client.frame("BEGIN", transaction=transaction)
    for transaction, body in ["xa", "yb", "zc", "xd", "ye"]:
        client.post(queue, body, transaction=transaction)
    client.send(queue, "outside")
    client.call("COMMIT", transaction="y")
    client.call("ABORT", transaction="z")
    client.call("COMMIT", transaction="x")
    assert client.all_in(queue) == ["outside", "b", "e", "a", "d"]


def test_a_sends_receipt_waits_for_the_commit(ch, client, queue, queue_name):
    client.send(queue, "before")
    client.call("BEGIN", transaction="t")
    client.post(queue, "inside", transaction="t", persistent="true", receipt="inside")
    client.call("BEGIN", transaction="another")
    assert depth(ch, queue_name) == 1
    client.frame("COMMIT", transaction="t")
    assert client.receipt() == "inside"
    assert depth(ch, queue_name) == 2


def test_a_disconnect_aborts(dial, queue):
    first = dial()
    first.frame("BEGIN", transaction="t")
    first.post(queue, "never", transaction="t")
    first.disconnect()
    assert dial().all_in(queue) == []


@pytest.mark.parametrize(("ending", "inbox", "outbox"), [("COMMIT", "b", "A"), ("ABORT", "abc", "")])
def test_sends_acks_and_nacks_go_together(dial, queue, ending, inbox, outbox):
    worker = dial()
    worker.send(queue, *"abc")
    worker.subscribe(queue, ack="client-individual")
    a, _, c = worker.take(3)
    worker.call("BEGIN", transaction="t")
    worker.post(f"{queue}.out", "A", transaction="t")
    worker.ack(a, transaction="t")
    worker.nack(c, transaction="t", requeue="false")
    worker.call(ending, transaction="t")
    worker.disconnect()
    assert (dial().all_in(queue), dial().all_in(f"{queue}.out")) == (list(inbox), list(outbox))


def test_a_message_can_be_acked_again_after_an_abort_and_before_an_unsubscribe(client, queue):
    client.send(queue, *"abc")
    client.subscribe(queue, ack="client")
    last = client.take(3)[2]
    for transaction in "xy":
        client.call("BEGIN", transaction=transaction)
        client.ack(last, transaction=transaction)
    client.call("ABORT", transaction="x")
    client.unsubscribe()
    client.call("COMMIT", transaction="y")
    assert client.all_in(queue) == []


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("fault", ["a full queue", "a missing exchange", "an invalid destination"])
def test_nothing_is_committed_if_one_send_fails(ch, client, dial, queue, queue_name, fault):
    client.send(queue, "work")
    client.send(f"{queue}.full", "there", x_max_length=1, x_overflow="reject-publish")
    client.subscribe(queue, ack="client")
    client.call("BEGIN", transaction="t")
    client.ack(client.message(), transaction="t")
    client.post(f"{queue}.out", "good", transaction="t")
    destination = {"a full queue": f"{queue}.full", "a missing exchange": "/exchange/missing"}.get(
        fault, "/a/b"
    )
    client.post(destination, "bad", transaction="t")
    client.frame("COMMIT", transaction="t", receipt="commit")
    if fault == "an invalid destination":
        assert client.error()[0] == "Unknown destination"
    assert client.answer("ERROR").headers["receipt-id"] == "commit"
    client.drop()
    assert drain(ch, f"{queue_name}.out") == []
    other = dial()
    other.subscribe(queue)
    assert other.texts(1) == ["work"]
