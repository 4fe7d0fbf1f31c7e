"""CONNECT, logins, heartbeats and DISCONNECT."""

import socket

import pytest
from operating import PATIENCE, User, depth, eventually


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_each_version_sends_receives_and_acks(dial, queue, version):
    client = dial(version=version)
    assert client.connected["version"] == version
    client.send(queue, "one", "two")
    client.subscribe(queue, ack="client")
    first, _ = client.take(2)
    assert ("ack" in first.headers) == (version == "1.2")
    client.ack(first)
    client.disconnect()
    assert dial().all_in(queue) == ["two"]


def test_the_highest_common_version_is_chosen(dial_raw):
    raw = dial_raw(connect=False)
    raw.write("CONNECT\naccept-version:1.1,2.0,1.0\n\n\0")
    assert "version:1.1" in raw.read()[1]


def test_no_common_version_is_an_error(dial_raw):
    raw = dial_raw(connect=False)
    raw.write("CONNECT\naccept-version:2.0\n\n\0")
    command, headers, body = raw.read()
    assert (command, body) == ("ERROR", b"Supported versions are 1.0,1.1,1.2\n")
    assert {"message:Version mismatch", "version:1.0,1.1,1.2"} <= set(headers)


def test_a_frame_before_connect_is_an_error(dial_raw):
    raw = dial_raw(connect=False)
    raw.write("SEND\ndestination:/queue/never\n\n\0")
    assert raw.read()[::2] == ("ERROR", b"You must log in using CONNECT first")


def test_a_wrong_passcode_is_refused(dial):
    refused = dial(user=User("guest", "wrong"), is_refused=True)
    assert refused.error() == ("Bad CONNECT", "Access refused for user 'guest'")


def test_a_missing_virtual_host_is_refused(dial):
    refused = dial(vhost="nowhere", is_refused=True)
    assert refused.error() == ("Bad CONNECT", "Virtual host 'nowhere' access denied")


def test_a_passcode_may_have_a_colon(api, dial, make_user, vhost):
    user = make_user(vhost)._replace(password="a:b")
    api.write("users", user.name, json={"password": user.password, "tags": ""})
    assert dial(user=user, vhost=vhost).connected["session"].startswith("session-")


def test_host_chooses_the_virtual_host(api, dial, queue, queue_name, vhost):
    dial(vhost=vhost).send(queue, "one")
    assert api.exists("queues", vhost, queue_name)
    assert not api.exists("queues", "/", queue_name)


def test_no_login_means_guest(dial, queue):
    client = dial(user=None)
    client.send(queue, "mine", user_id="guest")
    assert client.all_in(queue) == ["mine"]


def test_frames_may_follow_connect_at_once_and_the_socket_may_close_behind_them(client, dial_raw, queue):
    raw, body = dial_raw(connect=False), "x" * 100_000
    client.subscribe(queue)
    raw.write(f"CONNECT\n\n\0SEND\ndestination:{queue}\nreply-to:/temp-queue/t\n\n{body}\0")
    raw.write(f"SEND\ndestination:{queue}\n\nlast\0")
    raw.socket.shutdown(socket.SHUT_WR)
    assert client.texts(2) == [body, "last"]


def test_heartbeats_are_agreed_and_sent(dial):
    client = dial(heartbeats=(20_000, 100), heart_beat_receive_scale=60)
    assert client.connected["heart-beat"] == "1000,20000"
    client.heartbeats.get(timeout=PATIENCE)


def test_a_silent_client_is_closed_and_its_messages_go_back(client, dial_raw, queue):
    client.send(queue, "held")
    raw = dial_raw(connect=False)
    raw.write(f"CONNECT\nheart-beat:1000,0\n\n\0SUBSCRIBE\ndestination:{queue}\nack:client\n\n\0")
    assert b"held" in raw.rest()
    client.subscribe(queue)
    assert client.message().headers["redelivered"] == "true"


def test_the_receipt_of_disconnect_comes_after_all_before_it(ch, client, queue, queue_name):
    client.post(queue, *map(str, range(200)), persistent="true")
    client.disconnect()
    eventually(lambda: depth(ch, queue_name), 200)


def test_an_operator_sees_the_connection_and_closes_it(api, dial, vhost):
    client = dial(version="1.1", vhost=vhost)
    expected = [{"protocol": "STOMP 1.1", "user": "guest"}]
    (shown,) = eventually(lambda: api.read("vhosts", vhost, "connections"), expected)
    assert api.delete("connections", shown["name"]).status_code == 204
    client.assert_closed()


def test_tls(certificates, dial, queue):
    client = dial(listener="stomp/ssl", tls={"ca_certs": certificates / "ca.pem"})
    client.send(queue, "private")
    assert client.all_in(queue) == ["private"]
