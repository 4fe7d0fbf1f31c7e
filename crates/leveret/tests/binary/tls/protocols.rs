//! MQTT, STOMP and WebSockets over TLS.

use serde_json::json;

use super::VERIFY;
use super::pki::{Authority, Folder};
use crate::support::{Broker, RawClient, column, upgrade};

// The tunnels must go on while this thread waits.
#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_names_the_user_but_not_for_a_page_of_another_site() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let broker = Broker::configured(&[
        "mqtt.listeners.ssl.1 = 127.0.0.1:0\nmqtt.ssl_cert_login = true",
        "stomp.listeners.ssl.1 = 127.0.0.1:0\nstomp.ssl_cert_login = true",
        "web_stomp.ssl.listener = 127.0.0.1:0\nweb_stomp.ssl.verify = verify_peer",
        "ssl_cert_login_from = common_name",
        VERIFY,
        &folder.settings("ssl_options"),
        &folder.settings("web_stomp.ssl"),
    ]);
    broker.api().add_user("ann", "", ".*");
    let caller = authority.client(Some(&authority.issue("ann")));
    let tunnel = async |listener| caller.tunnel(broker.address(listener)).await.unwrap();
    let _clients =
        (RawClient::mqtt(tunnel("TLS MQTT").await, "c", 0), RawClient::stomp(tunnel("TLS STOMP").await, ""));
    let mut pages = Vec::new();
    for (origin, command) in [("https://localhost", "CONNECTED"), ("https://site.example", "ERROR")] {
        let mut page = upgrade(tunnel("TLS Web STOMP").await, "/ws", "v12.stomp", Some(origin)).unwrap();
        page.send("CONNECT\naccept-version:1.2\n\n\0".into()).unwrap();
        assert!(page.read().unwrap().to_text().unwrap().starts_with(command), "{origin}");
        pages.push(page);
    }
    let connections = broker.api().get("connections");
    assert_eq!(column(&connections, "user"), json!(["ann", "ann", "ann"]));
    assert_eq!(column(&connections, "ssl"), json!([true, true, true]));
}
