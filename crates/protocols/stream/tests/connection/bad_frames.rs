//! Input that closes the connection.

use leveret_model::Token;

use crate::*;

/// The code in the `Close` that the frame leads to.
fn closing_code(client: &mut Client, bytes: &[u8]) -> u8 {
    let request = client.send_one(bytes);
    let (ConnectionRequest::Fail(error) | ConnectionRequest::Abort(error)) = to_connection(&request) else {
        panic!("{request:?}")
    };
    let close = client.tell(Event::ConnectionClosed { token: Token::default(), error: error.clone() });
    assert!(close[4..].starts_with(&[0, 0x16, 0, 1]) && close.ends_with(error.reason.as_bytes()));
    close[13]
}

#[test]
fn an_unknown_or_malformed_frame_is_answered_by_a_close_that_awaits_its_response() {
    for frame in [
        framed(&[]),
        framed(&[0, 0x7f, 0, 1, 0, 0, 0, 1]),
        framed(&[0, 0x17, 0, 2]),
        command(Key::Deliver, |it| it.u32(1)),
        command(Key::Credit, |it| it.u8(1).u16(1).u8(0)),
        command(Key::Publish, |it| it.u8(1).u32(2).u64(1).u32(0).u64(2).u32(9)),
        call(Key::Delete, |it| it.u16(9)),
        call(Key::Subscribe, |it| it.u8(1).string("s").u16(6).u16(1)),
        call(Key::CreateSuperStream, |it| it.string("s").u32(u32::MAX)),
        call(Key::Open, |it| it.string("/")),
    ] {
        let mut client = Client::open();
        assert_eq!(closing_code(&mut client, &frame), 0x0d, "{frame:?}");
        assert!(client.send(&call(Key::Delete, |it| it.string("s"))).is_empty());
        let request = client.send_one(&framed(&[0x80, 0x16, 0, 1, 0, 0, 0, 1, 0, 1]));
        assert!(matches!(to_connection(&request), ConnectionRequest::HangUp(_)));
    }
}

#[test]
fn no_stream_is_reached_before_the_handshake_is_over() {
    let mut client = Client::connect(Settings::default()).greeted();
    assert_eq!(closing_code(&mut client, &call(Key::Delete, |it| it.string("s"))), 0x0d);
}

#[test]
fn a_size_is_refused_before_its_frame_has_come() {
    let (small, large) = (20_000_u32.to_be_bytes(), (18_u32 << 20).to_be_bytes());
    let mut stranger = Client::tuned(Settings::default(), 0);
    stranger.send(&call(Key::Open, |it| it.string("/")));
    assert_eq!(closing_code(&mut stranger, &small), 0x0e);
    assert_eq!(Client::open().0.decode(&small, NOW).0, 0);
    assert_eq!(closing_code(&mut Client::open(), &large), 0x0e);
}

#[test]
fn lists_and_requests_have_limits() {
    assert_eq!(closing_code(&mut Client::open(), &call(Key::Metadata, |it| it.strings(&[""; 16_385]))), 0x0e);
    let long = "s".repeat(30_000);
    assert_eq!(closing_code(&mut Client::open(), &call(Key::Metadata, |it| it.strings(&[&long; 40]))), 0x0e);
}

#[test]
fn a_client_of_another_protocol_is_dropped_without_a_frame() {
    for opening in [&b"AMQP\0\0\x09\x01"[..], b"GET / HTTP/1.1\r\n", &framed(b"hello")] {
        let request = Client::connect(Settings::default()).send_one(opening);
        let ConnectionRequest::HangUp(cause) = to_connection(&request) else { panic!() };
        assert!(cause.contains("does not speak the stream protocol"));
    }
}
