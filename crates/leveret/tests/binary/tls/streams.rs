//! The stream protocol over TLS.

use super::VERIFY;
use super::pki::{Authority, Folder};
use crate::streams::publish_and_read_every_size;
use crate::support::{Broker, StreamClient, string};

// The tunnel must go on while this thread waits.
#[tokio::test(flavor = "multi_thread")]
async fn a_client_logs_in_by_its_certificate_and_messages_of_every_size_cross_intact() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let broker = Broker::configured(&[
        "stream.listeners.ssl.1 = 127.0.0.1:0",
        "stream.advertised_port = 1",
        "stream.advertised_tls_port = 2",
        "auth_mechanisms.1 = EXTERNAL",
        "ssl_cert_login_from = common_name",
        VERIFY,
        &folder.settings("ssl_options"),
    ]);
    let log_in = async |user| {
        let caller = authority.client(Some(&authority.issue(user)));
        StreamClient::log_in(
            caller.tunnel(broker.address("TLS streams")).await.unwrap(),
            "EXTERNAL",
            "",
            "/",
            0,
        )
    };
    assert_eq!(log_in("nobody").await.err(), Some(0x08));
    let client = log_in("guest").await.unwrap();
    assert!(client.advertised.ends_with(&string("2")));
    publish_and_read_every_size(client);
}
