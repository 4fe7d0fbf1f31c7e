"""Connections of the stream protocol: the handshake, permissions and bad frames."""

import ssl
import struct

import pytest
from native import FRAME_MAX
from operating import User, eventually
from rstream import exceptions, schema

UNKNOWN_FRAME = 13


def test_open_tells_the_address_and_the_version(broker, native):
    assert native.properties["advertised_host"] == broker.host
    assert native.properties["advertised_port"] == str(native.port)
    # Clients choose their features by this.
    assert tuple(map(int, native.client.server_properties["version"].split(".")[:2])) >= (3, 13)
    assert native.client.frame_max == FRAME_MAX


def test_publish_has_a_second_version(native):
    publish = schema.FrameHandlerInfo(2, 1, 2)
    assert native.exchange_command_version(publish) == publish


def test_tls_connection_is_told_the_tls_port(dial, certificate, stream):
    secure = dial(tls=ssl.create_default_context(cafile=certificate))
    assert secure.properties["advertised_port"] == str(secure.port)
    assert secure.query_leader_and_replicas(stream)[0].port == secure.port
    secure.put(stream, "a")
    secure.listen(stream)
    assert secure.until("a") == [(0, "a")]


def test_idle_connection_gets_heartbeats(dial):
    assert dial(heartbeat=1).next(schema.Heartbeat) == schema.Heartbeat()


def test_wrong_password_is_refused(dial):
    with pytest.raises(exceptions.AuthenticationFailure):
        dial(user=User("guest", "wrong"))


def test_vhost_without_permissions_is_refused(dial, make_user):
    with pytest.raises(exceptions.VirtualHostAccessFailure):
        dial(user=make_user())


def test_vhosts_are_apart(dial, vhost, stream):
    assert not dial(vhost=vhost).stream_exists(stream)


def assert_refused(call, *arguments):
    with pytest.raises(exceptions.AccessRefused):
        call(*arguments)


def test_creating_and_deleting_need_configure(dial, make_user, name, stream):
    user = dial(user=make_user("/", configure="^own"))
    assert_refused(user.create_stream, name())
    assert_refused(user.delete_stream, stream)
    assert_refused(user.create_super_stream, name("own"), [name()], ["0"])
    assert_refused(user.create_super_stream, name(), [name("own")], ["0"])
    own = name("own")
    user.create_stream(own)
    user.delete_stream(own)


def test_publishing_needs_write(dial, native, make_user, stream):
    user = dial(user=make_user("/", write="^$"))
    assert_refused(user.publisher, stream)
    native.put(stream, "a")
    user.listen(stream)
    assert user.texts_until("a") == ["a"]


def test_subscribing_and_offsets_need_read(dial, native, make_user, stream):
    user = dial(user=make_user("/", read="^$"))
    assert_refused(user.listen, stream)
    assert_refused(user.query_offset, stream, "reader")
    user.store_offset(stream, "reader", 5)
    user.put(stream, "a")
    with pytest.raises(exceptions.OffsetNotFound):
        native.query_offset(stream, "reader")


@pytest.mark.parametrize("kind", ["users", "vhosts"])
def test_deleting_the_user_or_the_vhost_ends_the_connection(api, dial, make_user, vhost, kind):
    user = make_user(vhost)
    connection = dial(vhost=vhost, user=user)
    eventually(lambda: len(api.read("vhosts", vhost, "connections")), 1)
    api.delete(kind, user.name if kind == "users" else vhost).raise_for_status()
    eventually(connection.was_closed, True)


def framed(layout, *fields):
    return struct.pack(f">I{layout}", struct.calcsize(f">{layout}"), *fields)


@pytest.mark.parametrize(
    "frame",
    [framed("HHI", 99, 1, 1), framed("HHIH", 14, 7, 1, 0), framed("HHIH", 14, 1, 1, 50), framed("")],
    ids=["unknown command", "unknown version", "text longer than its frame", "empty"],
)
def test_unknown_frame_gets_a_close(dial, native, stream, frame):
    offender = dial()
    offender.write(frame)
    assert offender.next(schema.Close).code == UNKNOWN_FRAME
    native.put(stream, "a")


@pytest.mark.parametrize("damage", ["entry", "start"])
def test_damaged_request_ends_only_its_connection(dial, native, stream, damage):
    offender = dial()
    frames = {
        "entry": framed("HHBIQI", 2, 1, offender.publisher(stream), 1, 1, 500),
        "start": framed(f"HHIBH{len(stream)}sHHI", 7, 1, 99, 0, len(stream), stream.encode(), 9, 1, 0),
    }
    offender.write(frames[damage])
    eventually(offender.was_closed, True)
    native.put(stream, "a")
    native.listen(stream)
    assert native.until("a") == [(0, "a")]
