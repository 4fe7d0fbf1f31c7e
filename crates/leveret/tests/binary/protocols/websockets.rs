//! WebSockets, with `tungstenite` as the client.

use std::net::TcpStream;

use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tungstenite::{ClientRequestBuilder, Message, WebSocket};

use super::SASL_HEADER;
use crate::support::{Broker, EVERY_LISTENER, RawClient, mqtt_connect, mqtt_packet, upgrade};

const FOREIGN: Option<&str> = Some("https://site.example");

/// Returns the command of the answer too.
pub fn stomp(broker: &Broker, origin: Option<&str>, headers: &str) -> (WebSocket<TcpStream>, String) {
    let mut socket = upgrade(broker.address("Web STOMP"), "/ws", "v12.stomp", origin).unwrap();
    socket.send(format!("CONNECT\naccept-version:1.2\n{headers}\n\0").into()).unwrap();
    let command = socket.read().unwrap().to_text().unwrap().lines().next().unwrap().into();
    (socket, command)
}

#[track_caller]
pub fn expect_stream(socket: &mut WebSocket<TcpStream>, expected: &[u8]) {
    let mut bytes = Vec::new();
    while bytes.len() < expected.len() {
        let Message::Binary(message) = socket.read().unwrap() else { panic!("a message is not binary") };
        bytes.extend(message);
    }
    assert!(bytes == expected, "{:?}", &bytes[..bytes.len().min(100)]);
}

#[track_caller]
fn close_code(mut socket: WebSocket<TcpStream>) -> CloseCode {
    let Message::Close(Some(frame)) = socket.read().unwrap() else { panic!("it is not closed") };
    assert!(matches!(socket.read(), Err(tungstenite::Error::ConnectionClosed)));
    frame.code
}

#[test]
fn packets_span_fragments_and_messages_and_pings_are_answered_between_them() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    let mut socket = upgrade(broker.address("Web MQTT"), "/ws", "mqtt", None).unwrap();
    let body: Vec<_> = (0..3_000_000_u32).map(|at| (at % 251) as u8).collect();
    let publish = mqtt_packet(0x30, &[b"\0\x01t", &body]);
    let connect = mqtt_connect("c", 0);
    socket
        .send(Message::Frame(Frame::message(connect[..5].to_vec(), OpCode::Data(Data::Binary), false)))
        .unwrap();
    socket.send(Message::Ping("there?".into())).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Pong("there?".into()));
    socket
        .send(Message::Frame(Frame::message(connect[5..].to_vec(), OpCode::Data(Data::Continue), true)))
        .unwrap();
    for piece in [mqtt_packet(0x82, &[b"\0\x01\0\x01t\0"]), publish.clone()].concat().chunks(70_001) {
        socket.send(piece.into()).unwrap();
    }
    expect_stream(&mut socket, &[&b"\x20\x02\0\0\x90\x03\0\x01\0"[..], &publish].concat());
    socket.send("text".into()).unwrap();
    assert_eq!(close_code(socket), CloseCode::Unsupported);
}

#[test]
fn each_stomp_frame_is_one_message_and_is_text_if_it_can_be() {
    for (setting, is_text) in [("text", true), ("binary", false)] {
        let broker = Broker::configured(&[EVERY_LISTENER, &format!("web_stomp.ws_frame = {setting}")]);
        let (mut socket, _) = stomp(&broker, None, "");
        let bodies: [&[u8]; 3] = ["é".as_bytes(), b"\xff", b"last"];
        let sends = bodies.map(|body| [b"SEND\ndestination:/queue/q\n\n", body, b"\0"].concat());
        socket.send(sends.concat().into()).unwrap();
        socket.send("SUBSCRIBE\nid:1\ndestination:/queue/q\n\n\0".into()).unwrap();
        for body in bodies {
            let message = socket.read().unwrap();
            assert_eq!(message.is_text(), is_text && body != b"\xff");
            let frame = message.into_data();
            assert!(
                frame.starts_with(b"MESSAGE\n") && frame.trim_ascii_end().ends_with(&[body, b"\0"].concat())
            );
        }
    }
}

#[test]
fn a_heartbeat_is_a_message_too() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    let (mut socket, _) = stomp(&broker, None, "heart-beat:0,1000\n");
    assert_eq!(socket.read().unwrap(), "\n".into());
}

#[test]
fn what_comes_before_the_closing_frame_is_carried_out() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    let mut socket = upgrade(broker.address("Web STOMP"), "/ws", "v10.stomp", None).unwrap();
    socket.write("CONNECT\n\n\0SEND\ndestination:/queue/q\n\nm\0".into()).unwrap();
    socket.close(None).unwrap();
    assert!(socket.read().unwrap().to_text().unwrap().starts_with("CONNECTED"));
    assert_eq!(close_code(socket), CloseCode::Normal);
    broker.api().wait_for_messages("q", 1);
}

#[test]
fn a_listener_keeps_to_its_path_subprotocol_and_limits() {
    let lines =
        ["web_amqp.ws_path = /amqp", "web_amqp.ws_opts.max_frame_size = 8", "handshake_timeout = 3000"];
    let broker = Broker::configured(&[EVERY_LISTENER, &lines.join("\n")]);
    let address = broker.address("Web AMQP");
    let mut stalled = RawClient::open(address);
    stalled.send("GET /amqp HTTP/1.1\r\n");
    let mut socket = upgrade(address, "/amqp", "amqp", None).unwrap();
    socket.send(SASL_HEADER.into()).unwrap();
    assert!(socket.read().unwrap().into_data().starts_with(SASL_HEADER));
    socket.send(vec![0; 9].into()).unwrap();
    let closing = std::iter::repeat_with(|| socket.read().unwrap()).find(Message::is_close);
    assert!(matches!(closing, Some(Message::Close(Some(frame))) if frame.code == CloseCode::Size));

    assert_eq!(upgrade(address, "/ws", "amqp", None).err(), Some(404));
    assert_eq!(upgrade(address, "/amqp", "mqtt", None).err(), Some(400));
    assert_eq!(stalled.rest(), b"");
}

#[test]
fn a_page_of_another_site_logs_in_only_as_from_another_machine() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    broker.api().add_user("ann", "", ".*");
    broker.ctl("add_user weak guest").succeeds();
    broker.ctl("set_permissions weak .* .* .*").succeeds();
    for (headers, command) in [
        ("", "ERROR"),
        ("login:guest\npasscode:guest\n", "ERROR"),
        ("login:weak\npasscode:guest\n", "ERROR"),
        ("login:ann\npasscode:pass\n", "CONNECTED"),
    ] {
        assert_eq!(stomp(&broker, FOREIGN, headers).1, command, "{headers}");
        assert_eq!(stomp(&broker, Some("http://localhost:3000"), headers).1, "CONNECTED");
    }
    broker.wait_for_log("a page of another site may not log in");

    let mut socket = upgrade(broker.address("Web MQTT"), "/ws", "mqtt", FOREIGN).unwrap();
    socket.send(mqtt_connect("c", 0).into()).unwrap();
    assert!(matches!(socket.read().unwrap().into_data()[..], [0x20, 2, 0, 4 | 5]));
    assert_eq!(close_code(socket), CloseCode::Normal);

    let mut socket = upgrade(broker.address("Web AMQP"), "/ws", "amqp", FOREIGN).unwrap();
    let init = b"\0\0\0\x19\x02\x01\0\0\0\x53\x41\xc0\x0c\x01\xa3\x09ANONYMOUS";
    socket.send([SASL_HEADER, init].concat().into()).unwrap();
    let messages = std::iter::repeat_with(|| socket.read().unwrap()).take_while(Message::is_binary);
    let answer: Vec<_> = messages.flat_map(Message::into_data).collect();
    assert!(answer.ends_with(b"\x50\x01"), "the outcome is not `auth`: {answer:?}");
}

#[test]
fn a_client_behind_a_reverse_proxy_logs_in_only_as_from_another_machine() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    broker.api().add_user("ann", "", ".*");
    let address = broker.address("Web STOMP");
    for (headers, command) in [
        ("", "ERROR"),
        ("login:guest\npasscode:guest\n", "ERROR"),
        ("login:ann\npasscode:pass\n", "CONNECTED"),
    ] {
        let request = ClientRequestBuilder::new(format!("ws://{address}/ws").parse().unwrap());
        let request = request.with_header("X-Forwarded-For", "192.0.2.1");
        let (mut socket, _) = tungstenite::client(request, TcpStream::connect(address).unwrap()).unwrap();
        socket.send(format!("CONNECT\naccept-version:1.2\n{headers}\n\0").into()).unwrap();
        assert!(socket.read().unwrap().to_text().unwrap().starts_with(command), "{headers}");
    }
}

#[test]
fn a_list_of_origins_trusts_those_and_refuses_other_pages() {
    let broker = Broker::configured(&[EVERY_LISTENER, "web_stomp.allow_origins.1 = https://site.example/"]);
    assert_eq!(stomp(&broker, FOREIGN, "").1, "CONNECTED");
    let other = upgrade(broker.address("Web STOMP"), "/ws", "v12.stomp", Some("https://other.example"));
    assert_eq!(other.err(), Some(403));
}
