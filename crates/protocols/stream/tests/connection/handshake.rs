//! Opening and closing.

use leveret_model::{Credentials, ErrorKind, Protocol, TlsDetails, Token};
use leveret_stream::Mechanism;

use crate::*;

#[test]
fn a_client_is_greeted_logged_in_tuned_and_told_where_to_dial() {
    let mut client = Client::connect(Settings::default());
    let greet =
        client.send_one(&call(Key::PeerProperties, |it| it.properties(&[("connection_name", "orders")])));
    assert!(matches!(to_connection(&greet), ConnectionRequest::Greet(None, Protocol::Stream)));
    let properties = client.reply(&greet, Reply::Greeting { cluster_name: "east".into() });
    for part in [&b"\0\x07version\0\x054.2.0"[..], b"product\0\x07Leveret", b"leveret_version", b"\0\x04east"]
    {
        assert!(contains(&properties, part));
    }
    let mechanisms = client.ask(&call(Key::SaslHandshake, |it| it), Reply::Done);
    assert_eq!(mechanisms, response(0x12, b"\0\x01\0\0\0\x01\0\x05PLAIN"));

    let request = client.send_one(&authenticate("PLAIN", b"\0ann\0se\0cret"));
    let ConnectionRequest::LogIn(login) = to_connection(&request) else { panic!() };
    assert_eq!((&login.user, &login.client_name), (&"ann".into(), &Some("orders".into())));
    assert!(matches!(&login.credentials, Credentials::Password(password) if password == b"se\0cret"));
    let tune = framed(&[0, 0x14, 0, 1, 0, 0x10, 0, 0, 0, 0, 0, 60]);
    assert_eq!(client.reply(&request, Reply::Done), [response(0x13, &[0, 1]), tune].concat());

    client.send(&framed(&[0x80, 0x14, 0, 1, 0xff, 0, 0, 0, 0, 0, 0, 7]));
    assert_eq!((client.0.negotiated().frame_max, client.0.negotiated().heartbeat_seconds), (1 << 20, 7));
    assert_eq!(
        client.ask(&call(Key::Open, |it| it.string("/")), Reply::Done),
        response(0x15, b"\0\x01\0\0\0\x02\0\x0fadvertised_host\0\x02mq\0\x0fadvertised_port\0\x045552")
    );
}

#[test]
fn the_first_request_opens_one_session_with_confirms() {
    let mut client = Client::open();
    let mut operations = || {
        let (_, inputs) = client.0.decode(&call(Key::Delete, |it| it.string("s")), NOW);
        format!("{inputs:?}")
    };
    let (first, second) = (operations(), operations());
    assert!(first.contains("Session(Open)") && first.contains("EnableConfirms"));
    assert!(!second.contains("Session(Open)"));
}

#[test]
fn external_logs_in_as_the_certificates_user() {
    let mut client =
        Client::connect(Settings { mechanisms: vec![Mechanism::External], ..Settings::default() });
    let tls = TlsDetails { login_name: Some("CN=ann".into()), ..TlsDetails::default() };
    client.0.set_tls(tls, Endpoint { host: "mq".into(), port: 5551 });
    let request = client.greeted().send_one(&authenticate("EXTERNAL", b"someone else"));
    let ConnectionRequest::LogIn(login) = to_connection(&request) else { panic!() };
    assert!(login.user == "CN=ann".into() && matches!(login.credentials, Credentials::Certificate));
}

#[test]
fn a_refused_login_gets_its_code_and_no_tune() {
    let greeted = || Client::connect(Settings::default()).greeted();
    assert_eq!(
        greeted().ask(&authenticate("PLAIN", b"\0a\0b"), Reply::LoginRefused),
        response(0x13, &[0, 8])
    );
    for (mechanism, secret, code) in [("EXTERNAL", "", 7), ("PLAIN", "no separators", 9)] {
        let mut client = greeted();
        let requests = client.send(&authenticate(mechanism, secret.as_bytes()));
        assert_eq!(client.reply(&requests[0], Reply::Done), response(0x13, &[0, code]));
        assert!(matches!(to_connection(&requests[1]), ConnectionRequest::HangUp(_)));
    }
}

#[test]
fn a_new_secret_may_change_neither_the_user_nor_the_mechanism() {
    assert_eq!(
        Client::open().ask(&authenticate("PLAIN", b"\0ann\0new"), Reply::Done),
        response(0x13, &[0, 1])
    );
    for (mechanism, code) in [("PLAIN", 21), ("EXTERNAL", 20)] {
        let mut client = Client::open();
        let requests = client.send(&authenticate(mechanism, b"\0bob\0new"));
        assert_eq!(client.reply(&requests[0], Reply::Done), response(0x13, &[0, code]));
        assert!(matches!(to_connection(&requests[1]), ConnectionRequest::HangUp(_)));
    }
}

#[test]
fn a_refused_virtual_host_is_the_response_to_open_and_ends_the_connection() {
    let mut client = Client::tuned(Settings::default(), 0);
    let token = client.send_one(&call(Key::Open, |it| it.string("none"))).header.token;
    let error = ErrorKind::NotAllowed.because("vhost none not found");
    assert_eq!(client.tell(Event::ConnectionClosed { token, error }), response(0x15, &[0, 12, 0, 0, 0, 0]));
    assert!(client.0.wants_close());
}

#[test]
fn a_forced_close_sends_no_frame_so_that_javas_client_reconnects() {
    let mut client = Client::open();
    let error = ErrorKind::Forced.because("maintenance");
    assert_eq!(client.tell(Event::ConnectionClosed { token: Token::default(), error }), b"");
    assert!(client.0.wants_close());
}

#[test]
fn a_gateways_own_greeting_answers_the_client() {
    let mut client = Client::connect(Settings::default());
    client.send(&call(Key::PeerProperties, |it| it.properties(&[])));
    let reply = Reply::Greeting { cluster_name: String::new() };
    assert!(contains(&client.tell(Event::Reply { session: 0, token: Token::default(), reply }), b"4.2.0"));
}

#[test]
fn nothing_counts_after_a_clients_close() {
    let mut client = Client::open();
    let frames = [call(Key::Close, |it| it.u16(1).string("bye")), call(Key::Delete, |it| it.string("s"))];
    assert_eq!(client.ask(&frames.concat(), Reply::Done), response(0x16, &[0, 1]));
    assert!(client.0.is_closed_by_client());
}
