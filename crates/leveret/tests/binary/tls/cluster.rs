//! TLS between nodes, and a client's certificate through a follower.

use serde_json::json;

use super::pki::{Authority, Folder};
use super::{LISTENER, VERIFY, log_in};
use crate::support::{Broker, Cluster, assert_has, persistent};

#[tokio::test]
async fn a_certificate_logs_in_through_a_follower() {
    const EXTERNAL: &str = "?auth_mechanism=external";
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let [for_clients, for_nodes] = ["ssl_options", "cluster.ssl"].map(|prefix| folder.settings(prefix));
    let login = "auth_mechanisms.1 = EXTERNAL\nssl_cert_login_from = common_name";
    let cluster = Cluster::start(&[LISTENER, VERIFY, &for_clients, &for_nodes, login]);
    cluster[1].api().add_user("ann", "", ".*");

    let [ann, bob] = ["ann", "bob"].map(|name| authority.client(Some(&authority.issue(name))));
    assert!(log_in(&cluster[1], &bob, EXTERNAL).await.is_err());
    let client = log_in(&cluster[1], &ann, EXTERNAL).await.unwrap();
    let bodies = ["small".into(), "large".repeat(1 << 20)];
    client.declare("q", &[]).await;
    client.publish("q", persistent(), &bodies).await;
    assert!(client.drain("q").await == bodies);
    let expected = json!({"user": "ann", "ssl": true, "port": cluster[1].address("AMQPS").port()});
    assert_has(&cluster[2].api().get("connections")[0], expected);

    let strange = Folder::new(&Authority::new("other"));
    let configuration = cluster.configuration(3, 4).replace(&for_nodes, &strange.settings("cluster.ssl"));
    let stranger = Broker::configured(&[&configuration]);
    assert!(stranger.wait_for_log("a node is out of reach").contains("certificate"));
}
