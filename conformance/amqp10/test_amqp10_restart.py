"""What a restart keeps. One case has it all, since RabbitMQ is slow to start."""

import proton
import pytest
from amqp10_client import ACCEPTED, Management, section


@pytest.mark.slow
def test_restart_keeps_accepted_messages_unchanged_and_their_annotations(broker, dial, declare, name):
    client, classic, quorum = dial(), f"/queues/{name()}", f"/queues/{declare(x_queue_type='quorum')}"
    assert Management(client).call("PUT", classic, {"durable": True})[0] == 201
    bare = (
        section(0x73, [proton.ulong(7), None, None, "subject"])
        + section(0x75, b"a" * 20_000)
        + section(0x75, b"b")
    )
    client.put(classic, "done", durable=True)
    assert client.sender(classic).send(section(0x70, [True]) + bare) == ACCEPTED
    client.put(quorum, "tried", durable=True)
    client.receiver(classic, credit=1).next().accept()
    receiver = client.receiver(quorum, credit=2)
    receiver.next().modify(failed=True, annotations={"x-opt-why": "busy"})
    receiver.next()
    client.close()

    broker.restart()

    client = dial()
    kept, tried = client.receiver(classic).next(), client.receiver(quorum).next()
    assert kept.encoded.endswith(bare)
    assert kept.message.durable
    assert (tried.text, tried.annotation("x-opt-why")) == ("tried", "busy")
    assert tried.message.delivery_count >= 1
