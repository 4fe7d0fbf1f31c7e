use leveret_amqp10::Mechanism;
use leveret_model::{
    ErrorKind, Event, Heartbeats, Outbound, ProtocolConnection, Reply, Time, TlsDetails, Token,
};

use super::*;

fn sasl(mechanism: &str, response: &[u8]) -> Vec<u8> {
    let init = Data::composite("sasl-init").with(0, Data::symbol(mechanism)).with(1, Value::Binary(response));
    [SASL_HEADER, &init.frame(0, &[])].concat()
}

fn opened_with(open: Data) -> (Client, Vec<String>) {
    let mut client = Client::connect(Settings::default());
    client.send_bytes(&login());
    let lines = client.send([open]);
    (client, lines)
}

#[test]
fn a_handshake_may_come_a_byte_at_a_time() {
    let mut client = Client::connect(Settings::default());
    let bytes = [login(), open().with(4, 8000).frame(0, &[])].concat();
    bytes.iter().for_each(|&byte| client.broker.send(&[byte], true));
    assert!(client.broker.output.starts_with(SASL_HEADER));
    assert_eq!(client.take(), ["sasl-mechanisms", "sasl-outcome 0", "open"]);
    let open = &client.frames[2].performative;
    assert_eq!([3, 4].map(|index| open.at(index).text()), ["63", "30000"]);
    assert_eq!(["product", "version"].map(|name| open.at(9).get(name).text()), ["Leveret", "4.2.0"]);
    assert_eq!(
        client.broker.protocol.heartbeats(),
        Heartbeats { send_ms: 4000, timeout_ms: 60_000, ..Default::default() }
    );
    assert_eq!(client.send([Data::composite("close")]), ["close"]);
    assert!(client.broker.id.is_none() && client.broker.protocol.is_closed_by_client());
}

#[test]
fn a_client_that_skips_sasl_gets_its_header_and_no_more() {
    let mut client = Client::connect(Settings::default());
    client.broker.send(&[AMQP_HEADER, &open().frame(0, &[])].concat(), true);
    assert_eq!((&client.broker.output[..], client.broker.id), (SASL_HEADER, None));
}

#[test]
fn a_bad_login_is_refused_whatever_follows_it() {
    for (mechanism, response) in
        [("PLAIN", "\0guest\0wrong"), ("PLAIN", "guest"), ("EXTERNAL", ""), ("GSSAPI", "")]
    {
        let mut client = Client::connect(Settings::default());
        let bytes = [&sasl(mechanism, response.as_bytes()), AMQP_HEADER, &open().frame(0, &[])].concat();
        assert_eq!(client.send_bytes(&bytes), ["sasl-mechanisms", "sasl-outcome 1"], "{mechanism}");
        assert!(client.broker.id.is_none());
    }
}

#[test]
fn anonymous_needs_a_user_to_stand_for_and_external_a_certificate() {
    assert_eq!(Client::connect(Settings::default()).send_bytes(&sasl("ANONYMOUS", b""))[1], "sasl-outcome 0");
    let mechanisms = vec![Mechanism::Anonymous, Mechanism::External];
    let mut client = Client::connect(Settings { mechanisms, anonymous_login: None, ..Settings::default() });
    client
        .broker
        .protocol
        .set_tls(TlsDetails { login_name: Some("guest".into()), ..Default::default() }, None);
    assert_eq!(client.send_bytes(&sasl("EXTERNAL", b""))[1], "sasl-outcome 0");
    assert_eq!(*client.frames[0].performative.at(0), Data::List(vec![Data::symbol("EXTERNAL")]));
}

#[test]
fn only_a_host_name_with_the_prefix_names_a_virtual_host() {
    assert_eq!(opened_with(open().with(1, "mq.example.com")).1, ["open"]);
    assert_eq!(opened_with(open().with(1, "vhost:/")).1, ["open"]);
    let (mut client, lines) = opened_with(open().with(1, "vhost:missing"));
    assert_eq!(lines, ["open", "close amqp:unauthorized-access"]);
    assert_eq!(client.send([begin(1), Data::composite("close")]), NOTHING);
    assert!(client.broker.id.is_none());
}

#[test]
fn terms_that_cannot_be_kept_are_refused() {
    assert_eq!(opened_with(open().with(2, 511)).1[1], "close amqp:frame-size-too-small");
    assert_eq!(opened_with(open().with(4, 999)).1[1], "close amqp:not-allowed");
}

#[test]
fn a_frame_that_is_too_large_is_refused_by_its_header() {
    let header = |bytes: u32| [bytes.to_be_bytes(), [2, 0, 0, 0]].concat();
    let mut stranger = Client::connect(Settings::default());
    assert_eq!(
        stranger.send_bytes(&[login(), header(20_000)].concat())[3],
        "close amqp:connection:framing-error"
    );
    let mut client = Client::new();
    assert_eq!(client.send_bytes(&header(200_000)), ["close amqp:connection:framing-error"]);
    assert!(stranger.broker.id.is_none() && client.broker.id.is_none());
}

#[test]
fn a_performative_that_is_malformed_or_too_deep_closes_the_connection() {
    let deep = (0..200).fold(Data::Null, |inner, _| Data::List(vec![inner]));
    for bad in [detach(0).with(2, deep), detach(0).with(0, "text"), Data::composite("accepted")] {
        assert_eq!(Client::new().send([bad]), ["close amqp:decode-error"]);
    }
}

#[test]
fn a_silent_client_is_told_why_it_is_closed() {
    let mut client = Client::new();
    let request = client.broker.protocol.time_out();
    client.broker.engine.submit(client.broker.id.unwrap(), &mut [request.into()], 0);
    assert_eq!(client.send([]), ["close amqp:resource-limit-exceeded"]);
}

#[test]
fn a_node_without_a_leader_may_greet_unasked() {
    let (token, mut out) = (Token(0), Outbound::default());
    let greeting = Event::Reply { session: 0, token, reply: Reply::Greeting { cluster_name: "c".into() } };
    let closed = Event::ConnectionClosed { token, error: ErrorKind::Forced.because("no leader") };
    Client::new().broker.protocol.encode(&[greeting, closed], Time(1), &mut out);
    assert_eq!(frames(out.frames()).iter().map(describe).collect::<Vec<_>>(), ["close amqp:internal-error"]);
}

#[test]
fn a_channel_can_be_used_again_at_once_and_none_beyond_the_limit() {
    let mut client = Client::new();
    assert_eq!(client.send([Data::composite("end"), begin(1)]), ["end", "begin"]);
    assert_eq!(client.frames[1].performative.at(0).text(), "0");
    assert_eq!(client.send_bytes(&begin(1).frame(64, &[])), ["close amqp:connection:framing-error"]);
}
