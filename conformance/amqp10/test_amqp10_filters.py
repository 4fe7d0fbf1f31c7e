"""Where a stream's receiver starts, and which messages it gets."""

import proton
import pytest
from amqp10_client import symbols
from operating import fill

OFFSET, SQL = "rabbitmq:stream-offset-spec", "amqp:sql-filter"
PROPERTIES, APPLICATION = "amqp:properties-filter", "amqp:application-properties-filter"
ORDERS = {
    "a": {"subject": "order.paid", "priority": 9, "properties": {"region": "emea", "price": 10}},
    "b": {"subject": "order.sent", "properties": {"region": "apac", "price": 2.5}},
    "c": {"subject": "refund.paid", "group_id": "g", "properties": {"region": "em_a"}},
}


@pytest.fixture
def stream(declare):
    return declare(x_queue_type="stream")


@pytest.fixture
def orders(client, stream):
    for body, fields in ORDERS.items():
        client.put(f"/queues/{stream}", body, **fields)
    return f"/queues/{stream}"


def test_where_a_receiver_starts(client, orders):
    starts = [
        ("first", "abc"),
        (proton.ulong(1), "bc"),
        ("next", ""),
        (proton.timestamp(0), "abc"),
        ("1h", "abc"),
    ]
    receivers = [client.receiver(orders, filters={OFFSET: start}) for start, _ in starts]
    client.put(orders, "end")
    assert ["".join(one.until("end")) for one in receivers] == [expected for _, expected in starts]
    assert all(one.filters_in_force() == {OFFSET} for one in receivers)


def test_credit_counts_a_streams_messages(client, orders):
    receiver = client.receiver(orders, credit=2, filters={OFFSET: "first"})
    assert [one.annotation("x-stream-offset") for one in receiver.take(2)] == [0, 1]
    assert receiver.drain() == []
    assert receiver.drain(5) == ["c"]


def test_filter_values(client, stream):
    address = f"/queues/{stream}"
    for body, value in [("a", "red"), ("b", "blue"), ("c", None), ("end", "red")]:
        client.put(address, body, annotations=value and {"x-stream-filter-value": value})
    red = {OFFSET: "first", "rabbitmq:stream-filter": "red"}
    assert client.receiver(address, filters=red).until("end") == ["a"]
    also_unfiltered = red | {"rabbitmq:stream-match-unfiltered": True}
    assert client.receiver(address, filters=also_unfiltered).until("end") == ["a", "c"]


def test_expressions(client, orders):
    for filters, expected in [
        ({PROPERTIES: symbols({"subject": "&p:order."})}, "ab"),
        ({PROPERTIES: symbols({"subject": "&s:.paid", "group-id": "g"})}, "c"),
        ({APPLICATION: {"price": 10.0}}, "a"),
        ({APPLICATION: {"price": None}}, "ab"),
        ({PROPERTIES: symbols({"subject": "&s:.paid"}), APPLICATION: {"region": "emea"}}, "a"),
        ({SQL: "price * 2 > 4 AND region IN ('emea', 'apac')"}, "ab"),
        ({SQL: "NOT price > 5"}, "b"),
        ({SQL: "price IS NULL OR h.priority > 4"}, "ac"),
        ({SQL: "region LIKE 'em_a' AND p.subject NOT LIKE '%f_n%'"}, "a"),
        ({SQL: "region LIKE 'em!_%' ESCAPE '!'"}, "c"),
        ({SQL: "price / 4 = 2.5 AND UTC() > 1700000000000"}, "a"),
        ({SQL: "region = 'nowhere'"}, ""),
    ]:
        receiver = client.receiver(orders, credit=0, filters={OFFSET: "first"} | filters)
        assert receiver.filters_in_force() == {OFFSET, *filters}
        assert "".join(receiver.drain(10)) == expected, filters


def test_a_message_that_is_passed_over_uses_no_credit(client, stream):
    address = f"/queues/{stream}"
    for number in range(3):
        client.put(address, *["other"] * 300)
        client.put(address, str(number), subject="wanted")
    receiver = client.receiver(address, credit=2, filters={OFFSET: "first", SQL: "p.subject = 'wanted'"})
    assert receiver.texts(2) == ["0", "1"]
    assert receiver.drain() == []
    assert receiver.drain(2) == ["2"]


def test_expressions_see_messages_of_amqp_091(client, ch, stream):
    fill(ch, stream, "a", message_id="1", headers={"region": "emea"})
    fill(ch, stream, "b", message_id="2", headers={"region": "emea"})
    filters = {OFFSET: "first", SQL: "region = 'emea' AND p.message_id = '2'"}
    assert client.receiver(f"/queues/{stream}", filters=filters).texts(1) == ["b"]


def test_an_invalid_filter_is_not_echoed(client, orders):
    for filters in [
        {SQL: "price >"},
        {SQL: "a = '" + "x" * 4096 + "'"},
        {SQL: "(" * 1000 + "a" + ")" * 1000},
        {PROPERTIES: symbols({"subject": 1})},
        {APPLICATION: {str(number): 1 for number in range(17)}},
        {"example:unknown": 1},
    ]:
        assert client.receiver(orders, filters={OFFSET: "first"} | filters).filters_in_force() == {OFFSET}
