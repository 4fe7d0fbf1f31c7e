"""Retention by size and by age. RabbitMQ looks at both when it begins a segment, so the cases keep writing.

Each of its segments uses up an offset, so offsets have gaps here.
"""

import pytest
from operating import eventually, fill
from reading import Reader, first_offset, offsets, texts

SMALL_SEGMENTS = {"x-stream-max-segment-size-bytes": 10_000}


@pytest.fixture
def limited(api, declare, name):
    """Declares a stream with small segments, and with these arguments and this policy."""
    policy_name = name("p")

    def make(arguments=None, policy=None, apply_to="streams"):
        stream = declare(SMALL_SEGMENTS | (arguments or {}))
        if policy:
            api.set_policy("/", policy_name, f"^{stream}$", policy, apply_to)
        return stream

    yield make
    api.delete("policies", "/", policy_name)


def write(ch, stream, count, written):
    """Adds messages of 2 kB to the stream, and to the list."""
    for _ in range(count):
        written.append(f"{len(written):2000}")
        fill(ch, stream, written[-1])
    return written


def write_until_dropped(ch, stream, count):
    """Writes until the first offset has reached `count`, and returns all that it wrote."""
    written = write(ch, stream, count, [])

    def is_dropped():
        write(ch, stream, 6, written)
        return first_offset(ch, stream) >= count

    eventually(is_dropped, True)
    return written


def everything(ch, stream, written):
    return Reader(ch, stream).until(written[-1])


@pytest.mark.parametrize(
    "limits",
    [
        {"arguments": {"x-max-length-bytes": 50_000}},
        {"policy": {"max-length-bytes": 50_000}},
        {"policy": {"max-length-bytes": 50_000}, "apply_to": "queues"},
        {"policy": {"max-length-bytes": 50_000}, "arguments": {"x-max-length-bytes": 10**9}},
    ],
    ids=["argument", "policy", "policy for all queues", "policy over argument"],
)
def test_size_limit_drops_the_oldest_and_keeps_offsets(ch, limited, limits):
    stream = limited(**limits)
    written = write_until_dropped(ch, stream, 60)
    kept = everything(ch, stream, written)
    assert texts(kept) == written[-len(kept) :]
    assert kept[-1].offset >= len(written) - 1
    assert 10 <= len(kept) <= 45


@pytest.mark.parametrize(
    "limits", [{"arguments": {"x-max-age": "1s"}}, {"policy": {"max-age": "1s"}}], ids=["argument", "policy"]
)
def test_age_limit_drops_the_oldest(ch, limited, limits):
    stream = limited(**limits)
    written = write_until_dropped(ch, stream, 10)
    kept = texts(everything(ch, stream, write(ch, stream, 1, written)))
    assert kept == written[5:][-len(kept) :]


def test_nothing_within_the_limits_is_dropped(ch, limited):
    stream = limited({"x-max-age": "1h", "x-max-length-bytes": 1_000_000})
    written = write(ch, stream, 40, [])
    assert texts(everything(ch, stream, written)) == written


def test_looser_policy_wins_over_an_argument(ch, api, limited):
    stream = limited({"x-max-length-bytes": 20_000}, {"max-length-bytes": 10**9})
    eventually(
        lambda: api.read("queues", "/", stream), {"effective_policy_definition": {"max-length-bytes": 10**9}}
    )
    written = write(ch, stream, 40, [])
    assert texts(everything(ch, stream, written)) == written


def test_offset_that_was_dropped_means_the_first_that_is_kept(ch, native, limited):
    stream = limited({"x-max-length-bytes": 30_000})
    write_until_dropped(ch, stream, 5)
    fill(ch, stream, "end")
    kept = offsets(Reader(ch, stream, 0).until("end"))
    assert 5 <= kept[0] < kept[-1]
    native.listen(stream, 0)
    assert kept[0] <= native.chunk()[0][0] < kept[-1]


def test_publisher_s_sequence_outlasts_its_messages(ch, native, limited):
    stream = limited({"x-max-length-bytes": 30_000})
    native.put(stream, "a", reference="writer", ids=[7])
    write_until_dropped(ch, stream, 10)
    assert native.query_publisher_sequence(stream, "writer") == 7
