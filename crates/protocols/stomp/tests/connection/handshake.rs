use leveret_model::{Credentials, ErrorKind, Heartbeats, TlsDetails, Token};

use super::*;

fn password_in(client: &Client) -> String {
    match &client.requests[1].1 {
        Asked::Connection(ConnectionRequest::LogIn(login)) => match &login.credentials {
            Credentials::Password(password) => text(password).into(),
            Credentials::Certificate => "a certificate".into(),
        },
        other => panic!("{other:?}"),
    }
}

#[test]
fn frames_behind_connect_wait_for_the_login() {
    let mut client = Client::new(Settings::default());
    let send = format!("SEND\ndestination:/topic/t\n\n{}\0", "x".repeat(20_000));
    let asked =
        client.send(format!("STOMP\nlogin:ann\npasscode:p\nhost:shop\nheart-beat:5,2500\n\n\0{send}"));
    assert_eq!(asked, ["greet", "log in ann by PLAIN", "open shop"]);
    assert!(!client.connection.wants_input() && client.connection.held_bytes() >= send.len());
    assert_eq!(client.connection.heartbeats(), Heartbeats::default());

    assert!(client.answer().ends_with("heart-beat:2500,1000\nversion:1.0\n\n\0\n"));
    assert_eq!(client.asked()[..2], ["open", "enableconfirms"]);
    assert_eq!(client.published().envelope().body.len(), 20_000);
    assert_eq!(
        client.connection.heartbeats(),
        Heartbeats { send_ms: 2500, timeout_ms: 3000, ..Default::default() }
    );
    assert!(client.connection.wants_input() && client.connection.held_bytes() == 0);
}

#[test]
fn a_passcode_is_unescaped_only_if_it_can_be() {
    for (sent, meant) in [(r"a\cb", "a:b"), ("a:b", "a:b"), (r"a\cb\x", r"a\cb\x"), (r"a\", r"a\")] {
        let mut client = Client::new(Settings::default());
        client.send(format!("CONNECT\nlogin:ann\npasscode:{sent}\n\n\0"));
        assert_eq!(password_in(&client), meant);
    }
}

#[test]
fn the_default_password_is_only_for_the_default_user() {
    for headers in ["", "login:guest\n"] {
        let mut client = Client::new(Settings::default());
        assert_eq!(client.send(format!("CONNECT\n{headers}\n\0"))[1], "log in guest by PLAIN");
        assert_eq!(password_in(&client), "guest");
    }
    let refused = ("Bad CONNECT".to_string(), true);
    assert_eq!(Client::new(Settings::default()).error_for("CONNECT\nlogin:ann\n\n\0"), refused);
    let settings = Settings { default_login: None, ..Settings::default() };
    assert_eq!(Client::new(settings).error_for("CONNECT\n\n\0"), refused);
}

#[test]
fn a_certificate_counts_if_that_is_on_and_there_is_no_login() {
    let login_with = |ssl_cert_login, headers: &str| {
        let mut client = Client::new(Settings { ssl_cert_login, ..Settings::default() });
        client
            .connection
            .set_tls(TlsDetails { login_name: Some("cn".into()), ..TlsDetails::default() }, None);
        client.send(format!("CONNECT\n{headers}\n\0")).remove(1)
    };
    assert_eq!(login_with(true, ""), "log in cn by EXTERNAL");
    assert_eq!(login_with(true, "login:ann\npasscode:p\n"), "log in ann by PLAIN");
    assert_eq!(login_with(false, ""), "log in guest by PLAIN");
}

#[test]
fn an_implicit_connect_gets_no_connected() {
    let mut client = Client::new(Settings { implicit_connect: true, ..Settings::default() });
    assert_eq!(client.send("S"), ["greet"]);
    assert_eq!(client.send("END\ndestination:/topic/t\n\nhi\0"), ["log in guest by PLAIN", "open /"]);
    assert_eq!(client.answer(), "");
    assert_eq!(client.asked()[2], "publish amq.topic/t hi");
}

#[test]
fn every_error_before_the_login_closes() {
    let cases = [
        ("CONNECT\naccept-version:2.0\n\n\0", "Version mismatch"),
        ("CONNECT\nheart-beat:1\n\n\0", "Processing error"),
        ("SEND\ndestination:q\n\n\0", "Illegal command"),
        ("SEND\ncontent-length:20000\n\n", "Frame too large"),
    ];
    for (frame, message) in cases {
        assert_eq!(Client::new(Settings::default()).error_for(frame), (message.into(), true));
    }
}

#[test]
fn a_refused_login_is_the_last_frame_and_drops_what_waits() {
    let mut client = Client::new(Settings::default());
    client.send("CONNECT\n\n\0SEND\ndestination:q\n\n\0");
    let refusal = Event::Reply { session: 0, token: client.requests[1].0.token, reply: Reply::LoginRefused };
    assert!(client.tell(&[refusal]).ends_with("Access refused for user 'guest'\0\n"));
    assert!(client.asked().is_empty() && client.send("SEND\ndestination:q\n\n\0").is_empty());
}

#[test]
fn a_node_without_a_leader_may_refuse_before_any_frame() {
    let (mut client, token) = (Client::new(Settings::default()), Token::default());
    let greeting = Event::Reply { session: 0, token, reply: Reply::Greeting { cluster_name: String::new() } };
    let closed = Event::ConnectionClosed { token, error: ErrorKind::Forced.because("no leader") };
    assert!(client.tell(&[greeting, closed]).ends_with("CONNECTION_FORCED - no leader\0\n"));
}

#[test]
fn a_silent_client_is_told_why_it_is_closed() {
    let mut client = Client::connected();
    let Request { header, operation: Operation::Connection(ConnectionRequest::Abort(error)) } =
        client.connection.time_out()
    else {
        panic!("no abort")
    };
    let frames = client.tell(&[Event::ConnectionClosed { token: header.token, error }]);
    assert!(frames.starts_with("ERROR\nmessage:Missed heartbeats\n"));
}

#[test]
fn nothing_after_disconnect_is_read() {
    let mut client = Client::connected();
    assert_eq!(client.send("DISCONNECT\nreceipt:bye\n\n\0SEND\ndestination:q\n\n\0"), ["close"]);
    assert!(client.connection.is_closed_by_client());
    assert_eq!(client.answer(), receipts(&["bye"]));
}
