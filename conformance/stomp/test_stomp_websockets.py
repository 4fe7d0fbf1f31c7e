"""STOMP in WebSockets."""

import ssl
from contextlib import closing

import pytest
import websocket
from operating import PATIENCE, eventually


def open_socket(broker, listener="web-stomp", **options):
    scheme = "wss" if listener.endswith("/ssl") else "ws"
    url = f"{scheme}://{broker.host}:{broker.ports[listener]}/ws"
    return closing(websocket.create_connection(url, PATIENCE, http_no_proxy=[broker.host], **options))


def connect(socket):
    socket.send("CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\0")
    assert socket.recv().startswith("CONNECTED\n")


def test_a_client_talks_to_one_on_tcp(api, dial, vhost):
    page = dial(listener="web-stomp", vhost=vhost)
    eventually(lambda: api.read("vhosts", vhost, "connections"), [{"protocol": "Web STOMP 1.2"}])
    server = dial(vhost=vhost)
    server.subscribe("/queue/orders")
    page.send("/queue/orders", "größe", reply_to="/temp-queue/t")
    order = server.message()
    server.send(order.headers["reply-to"], order.body * 2)
    assert page.texts(1) == ["größegröße"]


@pytest.mark.parametrize("subprotocol", ["v10.stomp", "v11.stomp", "v12.stomp"])
def test_the_subprotocol_is_echoed(broker, subprotocol):
    with open_socket(broker, subprotocols=[subprotocol]) as socket:
        assert socket.getsubprotocol() == subprotocol
        connect(socket)


def test_frames_may_span_messages_and_each_comes_back_in_its_own(broker, queue):
    bodies = ["a", "b" * 20_000, "c"]
    sends = "".join(f"SEND\ndestination:{queue}\n\n{body}\0" for body in bodies)
    with open_socket(broker) as socket:
        connect(socket)
        socket.send(sends[:7])
        socket.send_binary(sends[7:].encode())
        socket.send(f"SUBSCRIBE\nid:1\ndestination:{queue}\n\n\0")
        for body in bodies:
            head, _, rest = socket.recv().partition("\n\n")
            assert (head.split("\n")[0], rest.rstrip("\n")) == ("MESSAGE", f"{body}\0")


@pytest.mark.usefixtures("leveret_only")
def test_an_error_comes_before_the_close(broker):
    with open_socket(broker) as socket:
        connect(socket)
        socket.send("SEND\ndestination:/exchange/missing\n\n\0")
        assert socket.recv().startswith("ERROR\nmessage:not_found\n")


def test_tls(broker, certificates):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    with open_socket(broker, "web-stomp/ssl", sslopt={"context": context}) as socket:
        connect(socket)
