"""Single active consumers, on a stream and on the partitions of a super stream."""

import pytest
from native import ConsumerUpdate, text
from operating import eventually
from rstream import exceptions, schema

GROUP = {"single-active-consumer": "true", "name": "billing"}


def activation(member):
    update = member.next(ConsumerUpdate)
    assert update.active
    return update


def test_group_needs_a_name(native, stream):
    with pytest.raises(exceptions.PreconditionFailed):
        native.listen(stream, properties={"single-active-consumer": "true"})


def test_delivery_waits_for_the_answer_and_starts_where_that_says(native, stream):
    native.put_apart(stream, "abc")
    native.listen(stream, "first", id=3, properties=GROUP)
    update = native.next(ConsumerUpdate)
    assert (update.subscription_id, update.active) == (3, 1)
    native.assert_no(schema.Deliver)
    native.answer(update, 1)
    assert native.texts_until("c") == ["b", "c"]


@pytest.mark.parametrize(
    "leave",
    [lambda member: member.unsubscribe(0), lambda member: member.close()],
    ids=["unsubscribe", "close"],
)
def test_next_member_takes_over_from_the_stored_offset(dial, native, stream, leave):
    first, second, third = members = dial(), dial(), dial()
    for member in members:
        member.listen(stream, properties=GROUP)
    first.answer(activation(first))
    native.put_apart(stream, "abc")
    assert first.texts_until("c") == ["a", "b", "c"]
    first.store_offset(stream, "billing", 1)
    eventually(lambda: second.stored(stream, "billing"), 1)
    second.assert_no(schema.Deliver)
    leave(first)
    second.answer(activation(second), second.stored(stream, "billing") + 1)
    assert second.texts_until("c") == ["c"]
    third.assert_no(schema.Deliver)


def test_groups_of_other_names_and_plain_subscribers_get_everything(dial, native, stream):
    members = dial(), dial()
    for member, group in zip(members, ["billing", "audit"], strict=True):
        member.listen(stream, properties=GROUP | {"name": group})
        member.answer(activation(member))
    native.listen(stream, properties={"name": "billing"})
    native.put(stream, "a")
    for connection in (*members, native):
        assert connection.texts_until("a") == ["a"]
    native.assert_no(ConsumerUpdate)


@pytest.fixture
def super_stream(native, name):
    """Its name, and those of its three partitions."""
    invoices = name()
    partitions = [f"{invoices}-{index}" for index in range(3)]
    native.create_super_stream(invoices, partitions, ["0", "1", "2"])
    yield invoices, partitions
    native.delete_super_stream(invoices)


def test_partition_moves_to_its_member_once_the_old_one_has_answered(dial, native, super_stream):
    invoices, partitions = super_stream
    first, second = dial(), dial()
    for id, partition in enumerate(partitions):
        first.listen(partition, id=id, properties=GROUP | {"super-stream": invoices})
        first.answer(activation(first))
    for id, partition in enumerate(partitions):
        second.listen(partition, id=id, properties=GROUP | {"super-stream": invoices})

    farewell = first.next(ConsumerUpdate)
    assert (farewell.subscription_id, farewell.active) == (1, 0)
    second.assert_no(ConsumerUpdate)
    first.answer(farewell)
    update = activation(second)
    assert update.subscription_id == 1
    second.answer(update)

    for index, partition in enumerate(partitions):
        native.put(partition, str(index))
    assert sorted(text(first.chunk()[0][1]) for _ in range(2)) == ["0", "2"]
    assert second.texts_until("1") == ["1"]
    first.assert_no(schema.Deliver)

    second.close()
    update = activation(first)
    assert update.subscription_id == 1
    first.answer(update)
    assert first.texts_until("1") == ["1"]


def test_partition_moves_on_if_the_old_member_goes_without_answering(dial, super_stream):
    invoices, partitions = super_stream
    first, second = dial(), dial()
    first.listen(partitions[1], properties=GROUP | {"super-stream": invoices})
    first.answer(activation(first))
    second.listen(partitions[1], properties=GROUP | {"super-stream": invoices})
    assert not first.next(ConsumerUpdate).active
    first.close()
    assert second.next(ConsumerUpdate).active
