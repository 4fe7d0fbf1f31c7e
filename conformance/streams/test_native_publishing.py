"""Publishing through the stream protocol: confirms, deduplication and sub-entry batches."""

import pytest
from native import encoded
from reading import numbers
from rstream import CompressionType, exceptions, schema

COMPRESSIONS = [CompressionType.No, CompressionType.Gzip]


def everything(native, stream):
    native.put(stream, "end")
    native.listen(stream)
    return native.texts_until("end")[:-1]


def test_frames_sent_without_waiting_are_confirmed_and_keep_their_order(native, stream):
    publisher = native.publisher(stream)
    for first in range(0, 2000, 50):
        native.publish(
            [schema.Message(id, None, encoded(str(id))) for id in range(first, first + 50)], publisher
        )
    assert native.confirmed(2000) == list(range(2000))
    native.listen(stream)
    assert native.until("1999") == list(enumerate(numbers(2000)))


def test_confirm_names_its_publisher(native, declare):
    for publisher in (0, 255):
        native.declare_publisher(declare(), "", publisher)
        native.publish([schema.Message(2**63, None, encoded("a"))], publisher)
        assert native.next(schema.PublishConfirm) == schema.PublishConfirm(publisher, [2**63])


def test_message_that_nearly_fills_a_frame(native, stream):
    native.put(stream, "." * 1_000_000)
    assert everything(native, stream) == ["." * 1_000_000]


def test_publisher_s_id_and_reference_are_taken_until_it_is_deleted(native, stream):
    native.declare_publisher(stream, "writer", 1)
    for reference, publisher in [("other", 1), ("writer", 2), ("w" * 300, 3)]:
        with pytest.raises(exceptions.PreconditionFailed):
            native.declare_publisher(stream, reference, publisher)
    native.delete_publisher(1)
    with pytest.raises(exceptions.PublisherDoesNotExist):
        native.delete_publisher(1)
    native.declare_publisher(stream, "writer", 1)


def test_unknown_publisher_gets_an_error_for_each_message(native, stream):
    native.publish([schema.Message(id, None, encoded("a")) for id in (5, 6)], 9)
    error = native.next(schema.PublishError)
    assert error.publisher_id == 9
    code = exceptions.PublisherDoesNotExist.code
    assert sorted((one.publishing_id, one.response_code) for one in error.errors) == [(5, code), (6, code)]
    assert everything(native, stream) == []


def test_id_at_or_below_the_highest_is_confirmed_and_dropped(native, stream):
    assert native.query_publisher_sequence(stream, "writer") == 0
    native.put(stream, "1", "5", reference="writer", ids=[1, 5])
    native.put(stream, "5 again", "3", reference="writer", ids=[5, 3])
    native.put(stream, "4", "8", "7", "9", reference="writer", ids=[4, 8, 7, 9])
    assert native.query_publisher_sequence(stream, "writer") == 9
    assert everything(native, stream) == ["1", "5", "8", "9"]


def test_first_id_may_be_zero(native, stream):
    for one in ("first", "again"):
        native.put(stream, one, reference="writer", ids=[0])
    assert everything(native, stream) == ["first"]


def test_sequence_belongs_to_the_stream_and_the_reference(dial, native, declare):
    stream, other = declare(), declare()
    native.put(stream, "a", reference="writer", ids=[5])
    later = dial()
    later.put(stream, "dropped", reference="writer", ids=[5])
    later.put(stream, "b", reference="another", ids=[5])
    later.put(other, "c", reference="writer", ids=[5])
    assert (everything(native, stream), everything(later, other)) == (["a", "b"], ["c"])


def test_publisher_without_a_reference_is_not_deduplicated(native, stream):
    for one in "ab":
        native.put(stream, one, ids=[1])
    assert everything(native, stream) == ["a", "b"]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_batch_has_one_confirm_and_an_offset_for_each_message(native, stream, compression):
    native.put(stream, "0")
    native.put_batch(stream, numbers(1, 300), compression)
    native.put(stream, "300")
    native.listen(stream)
    assert native.until("300") == list(enumerate(numbers(301)))
    native.listen(stream, 150, id=1)
    assert (150, "150") in native.until("300")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_batch_is_deduplicated_as_a_whole(native, stream, compression):
    for texts, id in [("ab", 2), ("xy", 2), ("cd", 3)]:
        native.put_batch(stream, texts, compression, "writer", id)
    assert everything(native, stream) == ["a", "b", "c", "d"]
