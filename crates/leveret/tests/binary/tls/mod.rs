//! AMQP and HTTP over TLS.

mod bench;
mod cluster;
mod files;
mod pki;
mod protocols;
mod revocation;
mod streams;

use std::error::Error;

use rustls::CipherSuite;
use rustls::version::{TLS12, TLS13};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use self::pki::{Authority, Caller, Folder, Identity};
use crate::listeners::ask_if_ready;
use crate::support::{Broker, Client, connect, in_time, persistent};

const LISTENER: &str = "listeners.ssl.default = 127.0.0.1:0";
const VERIFY: &str = "ssl_options.verify = verify_peer";

fn start(folder: &Folder, lines: &[&str]) -> Broker {
    Broker::configured(&[LISTENER, &folder.settings("ssl_options"), &lines.join("\n")])
}

async fn log_in(broker: &Broker, caller: &Caller, query: &str) -> Result<Client, Box<dyn Error>> {
    let entrance = caller.tunnel(broker.address("AMQPS")).await?;
    Ok(connect(&format!("amqp://guest:guest@{entrance}/%2f{query}")).await?)
}

#[tokio::test]
async fn messages_of_every_size_cross_either_version_intact() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let broker = start(&folder, &[]);
    let sizes = (0..300).chain([16_383, 16_384, 16_385, 262_144, 12_000_000, 5]);
    let bodies: Vec<String> =
        sizes.map(|size| (0..size).map(|at: u32| char::from(b'a' + (at % 23) as u8)).collect()).collect();
    for version in [&TLS12, &TLS13] {
        let client = log_in(&broker, &authority.client_of_versions(None, &[version]), "").await.unwrap();
        client.declare("q", &[]).await;
        client.publish("q", persistent(), &bodies).await;
        assert!(client.drain("q").await == bodies);
        client.connection.close(200, "done".into()).await.unwrap();
    }
}

#[tokio::test]
async fn only_the_configured_versions_and_suites_are_spoken() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let lines = ["ssl_options.versions.1 = tlsv1.2", "ssl_options.ciphers.1 = ECDHE-ECDSA-CHACHA20-POLY1305"];
    let broker = start(&folder, &lines);
    let address = broker.address("AMQPS");
    let stream = authority.client(None).dial(address).await.unwrap();
    let suite = stream.get_ref().1.negotiated_cipher_suite().unwrap().suite();
    assert_eq!(suite, CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256);
    assert!(authority.client_of_versions(None, &[&TLS13]).dial(address).await.is_err());
}

#[tokio::test]
async fn only_clients_of_the_authority_are_admitted() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let stranger = Authority::new("other").issue("stranger");
    let strict = start(&folder, &[VERIFY]);
    assert!(log_in(&strict, &authority.client(Some(&authority.issue("ann"))), "").await.is_ok());
    assert!(log_in(&strict, &authority.client(None), "").await.is_err());
    strict.wait_for_log("the client showed no certificate");

    let lenient = start(&folder, &[VERIFY, "ssl_options.fail_if_no_peer_cert = false"]);
    assert!(log_in(&lenient, &authority.client(None), "").await.is_ok());
    for broker in [strict, lenient] {
        assert!(log_in(&broker, &authority.client(Some(&stranger)), "").await.is_err());
        broker.wait_for_log("not from a trusted authority");
    }
}

#[tokio::test]
async fn depth_limits_the_intermediates_of_a_client() {
    let root = Authority::new("root");
    let (folder, intermediate) = (Folder::new(&root), root.intermediate());
    let Identity { chain, key } = intermediate.issue("ann");
    let caller = root.client(Some(&Identity { chain: chain + &intermediate.pem() + &root.pem(), key }));
    assert!(log_in(&start(&folder, &[VERIFY, "ssl_options.depth = 1"]), &caller, "").await.is_ok());
    let broker = start(&folder, &[VERIFY, "ssl_options.depth = 0"]);
    assert!(log_in(&broker, &caller, "").await.is_err());
    broker.wait_for_log("than `depth` allows");
}

#[tokio::test]
async fn external_login_takes_its_name_from_the_certificate() {
    const EXTERNAL: &str = "?auth_mechanism=external";
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    for (source, user) in [
        ("distinguished_name", "CN=ann,O=Warren"),
        ("common_name", "ann"),
        ("subject_alternative_name\nssl_cert_login_san_index = 1", "ann.test"),
    ] {
        let naming = format!("default_user = {user}\nssl_cert_login_from = {source}");
        let optional = "ssl_options.fail_if_no_peer_cert = false";
        let broker = start(&folder, &[VERIFY, optional, "auth_mechanisms.1 = EXTERNAL", &naming]);
        assert!(log_in(&broker, &authority.client(Some(&authority.issue("ann"))), EXTERNAL).await.is_ok());
        assert!(broker.wait_for_log("connection opened").contains(user));
        assert!(log_in(&broker, &authority.client(Some(&authority.issue("bob"))), EXTERNAL).await.is_err());
        assert!(log_in(&broker, &authority.client(None), EXTERNAL).await.is_err());
    }
}

#[tokio::test]
async fn a_handshake_that_stalls_or_is_no_tls_ends_and_a_finished_one_does_not() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let broker = start(&folder, &["ssl_handshake_timeout = 3000", "heartbeat = 0"]);
    let client = log_in(&broker, &authority.client(None), "?heartbeat=0").await.unwrap();
    for (opening, cause) in
        [(&b"AMQP\0\0\x09\x01"[..], "does not speak TLS"), (b"\x16\x03", "handshake timed out")]
    {
        let mut socket = TcpStream::connect(broker.address("AMQPS")).await.unwrap();
        socket.write_all(opening).await.unwrap();
        in_time(socket.read_to_end(&mut Vec::new())).await.unwrap();
        broker.wait_for_log(cause);
    }
    client.declare("q", &[]).await;
}

#[tokio::test]
async fn stalled_handshakes_count_against_the_memory_for_clients() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let broker = start(
        &folder,
        &["ssl_handshake_timeout = 600000", "client_memory = 1MiB", "max_message_size = 1000"],
    );
    // Three full records of a hello that announces nearly four.
    let record = [&b"\x16\x03\x01\x40\x00\x01\x00\xff\x00"[..], &[0; 0x4000 - 4]].concat();
    let mut stalled = Vec::new();
    for _ in 0..40 {
        let mut socket = TcpStream::connect(broker.address("AMQPS")).await.unwrap();
        socket.write_all(&record.repeat(3)).await.unwrap();
        stalled.push(socket);
    }
    broker.wait_for_log("connections hold more than client_memory");
    log_in(&broker, &authority.client(None), "").await.unwrap().declare("q", &[]).await;
}

#[tokio::test]
async fn a_session_that_the_broker_ends_has_its_last_bytes_and_a_proper_close() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let broker = start(&folder, &[]);
    let mut stream = authority.client(None).dial(broker.address("AMQPS")).await.unwrap();
    stream.write_all(b"AMQP\0\0\x08\0").await.unwrap();
    let mut answer = Vec::new();
    in_time(stream.read_to_end(&mut answer)).await.unwrap();
    assert_eq!(answer, b"AMQP\0\0\x09\x01");
}

#[tokio::test]
async fn the_api_is_served_over_tls_to_trusted_clients() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let listener =
        "management.ssl.ip = 127.0.0.1\nmanagement.ssl.port = 0\nmanagement.ssl.verify = verify_peer";
    let broker = Broker::configured(&[listener, &folder.settings("management.ssl")]);
    let address = broker.address("HTTPS");
    let trusted = authority.client(Some(&authority.issue("ann"))).dial(address).await.unwrap();
    assert_eq!(ask_if_ready(trusted, true).await.unwrap(), 200);
    assert!(ask_if_ready(authority.client(None).dial(address).await.unwrap(), true).await.is_err());
    broker.wait_for_log("the client showed no certificate");
}

#[tokio::test]
async fn metrics_are_served_over_tls() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let listener = "prometheus.ssl.ip = 127.0.0.1\nprometheus.ssl.port = 0";
    let broker = Broker::configured(&[listener, &folder.settings("prometheus.ssl")]);
    let mut stream = authority.client(None).dial(broker.address("TLS metrics")).await.unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.unwrap();
    let mut page = String::new();
    in_time(stream.read_to_string(&mut page)).await.unwrap();
    assert!(page.contains("rabbitmq_build_info") && !broker.log().contains("listening for metrics"));
}
