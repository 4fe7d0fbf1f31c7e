"""The wire format, and headers as the properties of AMQP 0-9-1."""

import pika
import pytest
from operating import assert_like

PROPERTIES = {
    "content-type": "text/plain",
    "content-encoding": "utf-8",
    "persistent": "true",
    "priority": "3",
    "correlation-id": "c",
    "reply-to": "/queue/replies",
    "expiration": "600000",
    "amqp-message-id": "m",
    "timestamp": "1700000000",
    "type": "t",
    "user-id": "guest",
    "app-id": "a",
}


def test_headers_and_a_binary_body_come_back_unchanged(client, queue):
    headers = PROPERTIES | {"odd": " a:b\\c\nd\re ", "empty": "", "größe": "zwölf"}
    body = bytes(range(256)) * 100
    client.send(queue, body, headers=headers)
    client.subscribe(queue, "s:1")
    message = client.message()
    assert message.body == body
    assert_like(
        message.headers, headers | {"subscription": "s:1", "destination": queue, "redelivered": "false"}
    )


def test_headers_are_the_properties_of_amqp(ch, client, queue, queue_name):
    client.send(queue, "body", headers=PROPERTIES | {"colour": "red"})
    _, properties, body = ch.basic_get(queue_name, auto_ack=True)
    expected = {
        "content_type": "text/plain",
        "content_encoding": "utf-8",
        "delivery_mode": 2,
        "priority": 3,
        "correlation_id": "c",
        "reply_to": "/queue/replies",
        "expiration": "600000",
        "message_id": "m",
        "timestamp": 1700000000,
        "type": "t",
        "user_id": "guest",
        "app_id": "a",
        "headers": {"colour": "red"},
    }
    assert_like(vars(properties), expected)
    assert body == b"body"

    properties.headers = {"colour": "red", "count": 7, "large": 1 << 40, "nested": {"a": 1}}
    client.subscribe(queue)
    ch.basic_publish("", queue_name, body, properties)
    headers = client.message().headers
    assert_like(headers, PROPERTIES | {"colour": "red", "count": "7", "large": str(1 << 40)})
    assert "nested" not in headers


def test_crlf_padding_and_repeated_headers(raw, queue):
    raw.write(f"\r\n\n\0SUBSCRIBE\r\nid:1\r\ndestination:{queue}\r\n\r\n\0\r\n")
    raw.write(f"SEND\r\ndestination:{queue}\r\na:first\r\na:second\r\nb:x:y\r\n\r\nbody\r\n\0")
    command, headers, body = raw.read()
    assert (command, body) == ("MESSAGE", b"body\r\n")
    assert [line for line in headers if line[1] == ":"] == ["a:first", r"b:x\cy"]


def test_a_frame_may_come_a_byte_at_a_time(raw, queue):
    raw.write(f"SUBSCRIBE\nid:1\ndestination:{queue}\n\n\0")
    for byte in f"SEND\ndestination:{queue}\na\\cb:\\n\ncontent-length:3\n\na\0b\0".encode():
        raw.write(bytes([byte]))
    _, headers, body = raw.read()
    assert (r"a\cb:\n" in headers, body) == (True, b"a\0b")


@pytest.mark.parametrize("length", ["", "content-length:3000000\n"])
def test_a_large_body(raw, queue, length):
    body = b"0123456789" * 300_000
    raw.write(f"SUBSCRIBE\nid:1\ndestination:{queue}\n\n\0SEND\ndestination:{queue}\n{length}\n")
    raw.write(body + f"\0SEND\ndestination:{queue}\n\nnext\0".encode())
    assert [raw.read()[2] for _ in range(2)] == [body, b"next"]


def test_version_1_0_may_have_spaces_before_a_value_and_no_id(dial_raw, queue):
    raw = dial_raw(version="1.0")
    raw.write(f"SUBSCRIBE\ndestination: {queue}\n\n\0SEND\ndestination:  {queue}\na: b\n\n\0")
    assert "a:b" in raw.read()[1]
    raw.write(f"UNSUBSCRIBE\ndestination:{queue}\nreceipt:r\n\n\0")
    assert raw.read()[:2] == ("RECEIPT", ["receipt-id:r"])


@pytest.mark.usefixtures("leveret_only")
def test_version_1_0_has_no_escapes(client, dial_raw, queue):
    raw = dial_raw(version="1.0")
    raw.write(f"SEND\ndestination:{queue}\npath:C:\\new\\temp\nreceipt:a:b\n\n\0")
    assert raw.read()[1] == ["receipt-id:a:b"]
    client.subscribe(queue)
    assert client.message().headers["path"] == "C:\\new\\temp"


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_a_publishers_line_breaks_make_no_header(ch, dial_raw, queue, queue_name, version):
    raw, text = dial_raw(version=version), "a\nforged:1\r\n\nbody"
    raw.write(f"SUBSCRIBE\nid:1\ndestination:{queue}\nreceipt:r\n\n\0")
    raw.read()
    properties = pika.BasicProperties(type=text, reply_to=text, headers={text: text, "forged:2": ""})
    ch.basic_publish("", queue_name, b"real", properties)
    _, headers, body = raw.read()
    assert body == b"real"
    assert not [line for line in headers if line.startswith("forged:") or "\r" in line]


@pytest.mark.usefixtures("leveret_only")
def test_a_publisher_cannot_stand_in_for_the_brokers_headers(ch, raw, queue, queue_name):
    raw.write(f"SUBSCRIBE\nid:1\ndestination:{queue}\nreceipt:r\n\n\0")
    raw.read()
    names = ["destination", "message-id", "subscription", "ack", "content-length", "user-id", " user-id", ""]
    headers = dict.fromkeys(names, "forged") | {"nul": "a\0RECEIPT"}
    ch.basic_publish("", queue_name, b"real", pika.BasicProperties(headers=headers))
    _, lines, body = raw.read()
    assert body == b"real"
    assert not [line for line in lines if "forged" in line or "\0" in line]


MALFORMED = {
    "an undefined escape": "SEND\ndestination:/queue/x\na:\\t\n\n\0",
    "a header without a colon": "SEND\ndestination\n\n\0",
    "a body longer than stated": "SEND\ndestination:/queue/x\ncontent-length:1\n\nab\0",
    "a length that is no number": "SEND\ndestination:/queue/x\ncontent-length:many\n\n\0",
}


@pytest.mark.parametrize("frame", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_frame_closes_only_its_connection(client, raw, queue, frame):
    raw.write(f"{frame}SEND\ndestination:{queue}\n\nbehind it\0")
    assert b"RECEIPT" not in raw.rest()
    assert client.all_in(queue) == []


@pytest.mark.usefixtures("leveret_only")
def test_an_oversized_frame_is_refused_before_its_body_comes(raw, dial_raw):
    raw.write("SEND\ndestination:/queue/x\ncontent-length:5000000\n\n")
    assert b"message:Frame too large" in raw.rest()
    stranger = dial_raw(connect=False)
    stranger.write("CONNECT\nlogin:" + "x" * 20_000)
    assert b"message:Frame too large" in stranger.rest()
