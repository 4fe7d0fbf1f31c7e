"""Subscribing through the stream protocol: where to start, credit, filters and stored offsets."""

import time

import pytest
from native import encoded
from operating import eventually
from reading import numbers
from rstream import OffsetType, exceptions, schema


@pytest.mark.parametrize(
    ("start", "offset"),
    [
        ("first", 0),
        ("last", 2),
        ("next", 3),
        (1, 1),
        (2**40, 3),
        ((OffsetType.TIMESTAMP, 0), 0),
        ((OffsetType.TIMESTAMP, 4_000_000_000_000), 3),
    ],
    ids=str,
)
def test_start(native, stream, start, offset):
    native.put_apart(stream, "abc")
    native.listen(stream, start)
    native.put(stream, "d")
    assert native.until("d") == list(enumerate("abcd"))[offset:]


def test_offset_within_a_chunk_may_bring_earlier_messages(native, stream):
    native.put(stream, *numbers(10))
    native.listen(stream, 7)
    received = native.until("9")
    assert received[0][0] <= 7
    assert received == list(enumerate(numbers(10)))[received[0][0] :]


def test_chunk_has_its_time_of_arrival_and_can_be_found_by_it(native, stream):
    before = time.time() * 1000
    native.listen(stream)
    times = []
    for one in "abc":
        native.put(stream, one)
        times.append(native.next(schema.Deliver).timestamp)
        time.sleep(0.05)
    # A broker's clock may be a little off the system's.
    assert before - 1000 < times[0] < times[1] < times[2] < time.time() * 1000 + 1000
    for id, moment in enumerate([times[1] - 1, times[1]], 1):
        native.listen(stream, (OffsetType.TIMESTAMP, moment), id=id)
        assert native.texts_until("c") == ["b", "c"]


def test_credit_counts_chunks(native, stream):
    native.put_apart(stream, "abcd")
    native.listen(stream, credit=0)
    native.assert_no(schema.Deliver)
    for credit, last in [(1, "a"), (2, "c")]:
        native.credit(0, credit)
        assert len(native.until(last)) == credit
        native.assert_no(schema.Deliver)
    native.credit(0, 2)
    native.put(stream, "e")
    assert native.texts_until("e") == ["d", "e"]


def test_subscription_without_credit_holds_up_no_other(native, stream):
    native.listen(stream, credit=0, id=0)
    native.listen(stream, id=255)
    native.put(stream, "a")
    assert native.next(schema.Deliver).subscription_id == 255


def test_subscription_s_id_is_taken_until_it_ends(native, stream):
    native.listen(stream)
    with pytest.raises(exceptions.SubscriptionIDAlreadyExists):
        native.listen(stream)
    native.unsubscribe(0)
    with pytest.raises(exceptions.SubscriptionIDDoesNotExist):
        native.unsubscribe(0)
    native.put(stream, "a")
    native.assert_no(schema.Deliver)
    native.listen(stream)
    assert native.texts_until("a") == ["a"]


def test_credit_for_an_unknown_subscription_is_answered(native):
    native.credit(7, 1)
    assert native.next(schema.CreditResponse) == schema.CreditResponse(
        exceptions.SubscriptionIDDoesNotExist.code, 7
    )


@pytest.mark.parametrize(
    ("properties", "wanted"),
    [
        ({"filter.0": "eu"}, [1, 4]),
        ({"filter.0": "us", "filter.1": "eu"}, [1, 3, 4]),
        ({"filter.0": "eu", "match-unfiltered": "true"}, [1, 2, 4]),
        ({"filter.0": "eu", "match-unfiltered": "false"}, [1, 4]),
    ],
    ids=str,
)
def test_filter_skips_chunks_without_using_credit(native, stream, properties, wanted):
    for offset, value in enumerate(["asia", "eu", None, "us", "eu"]):
        native.put(stream, str(offset), filter_value=value)
    native.listen(stream, credit=len(wanted), properties=properties)
    assert native.until("4") == [(offset, str(offset)) for offset in wanted]


def test_filter_misses_nothing_in_a_chunk_of_many_values(native, stream):
    values = ["us", "eu", "asia"] * 5
    entries = [schema.Message(id, value, encoded(value)) for id, value in enumerate(values)]
    native.send_publish_frame(schema.Publish(native.publisher(stream), entries), version=2)
    native.confirmed(len(values))
    native.put(stream, "end", filter_value="eu")
    native.listen(stream, properties={"filter.0": "eu"})
    assert [offset for offset, one in native.until("end") if one == "eu"] == [1, 4, 7, 10, 13]


def test_offset_is_stored_by_stream_and_name_and_may_go_back(dial, native, declare):
    stream, other = declare(), declare()
    native.put(stream, *"abc")
    later = dial()
    for offset in (2, 0, 2**40):
        native.store_offset(stream, "reader", offset)
        eventually(lambda: later.stored(stream, "reader"), offset)
    assert (later.stored(stream, "another"), later.stored(other, "reader")) == (None, None)


def test_stored_offset_is_no_message(native, stream):
    native.put(stream, "a")
    native.store_offset(stream, "reader", 0)
    eventually(lambda: native.stored(stream, "reader"), 0)
    native.put(stream, "b")
    native.listen(stream, credit=2)
    assert native.texts_until("b") == ["a", "b"]


def test_storing_for_a_missing_stream_is_ignored(native, name, stream):
    native.store_offset(name(), "reader", 0)
    native.put(stream, "a")
    assert not native.was_closed()
