use leveret_model::{ErrorKind, Event, ProtocolConnection, Reply, SHUTDOWN_REASON, TlsDetails, Token};
use leveret_mqtt::{Connection, Settings};

use crate::{Peer, connect_v5, connect_v311, packet};

#[test]
fn packets_behind_a_connect_wait_for_its_session() {
    let (mut peer, publish) = (Peer::new(Settings::default()), packet(0x30, &[b"\0\x01a"]));
    let bytes = [&connect_v311()[..], &publish, &publish[..3]].concat();
    assert_eq!(peer.send(&bytes), bytes.len() - 3);
    assert_eq!(peer.asked().len(), 3);
    assert!(!peer.connection.wants_input());
    assert_eq!(peer.accept(&[], &[]), [0x20, 2, 0, 0]);
    assert_eq!(peer.asked().last().unwrap(), "Publish a");
    assert!(peer.connection.wants_input());
    assert_eq!(peer.connection.heartbeats().timeout_ms, 90_000);
}

#[test]
fn a_login_is_the_password_or_else_the_certificate_or_else_anonymous() {
    let asked = |connect: &[u8], ssl_cert_login| {
        let mut peer = Peer::new(Settings { ssl_cert_login, ..Settings::default() });
        peer.connection
            .set_tls(TlsDetails { login_name: Some("device".into()), ..TlsDetails::default() }, None);
        peer.send(connect);
        peer.asked().concat()
    };
    let with_password = asked(&packet(0x10, &[b"\0\x04MQTT\x04\xc2\0\0\0\0\0\x05a:b:c\0\x01p"]), true);
    assert!(with_password.contains(r#"user: "c""#) && with_password.contains(r#"vhost: "a:b""#));
    assert!(asked(&connect_v311(), true).contains(r#"user: "device""#));
    assert!(asked(&connect_v311(), false).contains(r#"user: "guest""#));
}

#[test]
fn credit_is_the_receive_maximum_unless_the_operator_has_set_less() {
    for (prefetch, properties, credit) in [
        (None, &b""[..], 10),
        (None, b"\x21\x01\0", 256),
        (Some(20), b"\x21\x01\0", 20),
        (Some(20), b"\x21\0\x05", 5),
    ] {
        let mut peer = Peer::new(Settings { prefetch, ..Settings::default() });
        peer.send(&connect_v5(properties));
        peer.reply();
        peer.reply();
        assert!(peer.asked().contains(&format!("SetCredit(Session, Credit({credit}))")));
    }
}

#[test]
fn a_refusal_has_its_code_in_each_version() {
    let closed =
        |kind: ErrorKind, reason| Event::ConnectionClosed { token: Token(0), error: kind.because(reason) };
    for (event, old_code, code) in [
        (Event::Reply { session: 0, token: Token(0), reply: Reply::LoginRefused }, 4, 0x86),
        (closed(ErrorKind::NotAllowed, "vhost v not found"), 4, 0x86),
        (closed(ErrorKind::NotAllowed, "access to vhost 'v' refused for user 'u'"), 5, 0x87),
        (closed(ErrorKind::NotAllowed, "connection limit (1) is reached"), 5, 0x97),
        (closed(ErrorKind::Forced, SHUTDOWN_REASON), 3, 0x88),
    ] {
        for (connect, code) in [(connect_v311(), old_code), (connect_v5(b""), code)] {
            let mut peer = Peer::new(Settings::default());
            peer.send(&connect);
            let connack = peer.hear(std::slice::from_ref(&event));
            assert_eq!((connack[0], connack[3]), (0x20, code), "{event:?}");
        }
    }
}

#[test]
fn a_session_that_is_not_clean_needs_a_client_id_before_version_5() {
    let mut peer = Peer::new(Settings::default());
    peer.send(&packet(0x10, &[b"\0\x04MQTT\x04\0\0\0\0\0"]));
    assert_eq!(peer.abort(), [0x20, 2, 0, 2]);
}

#[test]
fn a_reason_string_is_left_out_if_it_does_not_fit() {
    let shutdown =
        Event::ConnectionClosed { token: Token(0), error: ErrorKind::Forced.because(SHUTDOWN_REASON) };
    let told =
        |properties| Peer::connected(&connect_v5(properties), &[]).hear(std::slice::from_ref(&shutdown));
    assert!(told(b"").ends_with(SHUTDOWN_REASON.as_bytes()));
    assert_eq!(told(b"\x27\0\0\0\x20"), [0xe0, 2, 0x8b, 0]);
}

#[test]
fn a_disconnect_cannot_make_a_session_last() {
    let mut peer = Peer::connected(&connect_v5(b""), &[]);
    peer.send(&packet(0xe0, &[b"\0\x05", crate::DURABLE]));
    assert_eq!(peer.asked().len(), 1);
    assert!(!peer.connection.is_closed_by_client());
}

#[test]
fn an_idle_connection_is_small() {
    assert!(size_of::<Connection>() <= 256, "{}", size_of::<Connection>());
}
