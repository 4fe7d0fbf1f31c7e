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

#[tokio::test]
async fn the_authority_and_the_certificates_are_changed_node_by_node() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let (folders, mut cluster) = ([(); 3].map(|()| Folder::new(&old)), Cluster::planned(&[]));
    for (index, folder) in folders.iter().enumerate() {
        cluster
            .nodes
            .push(Broker::configured(&[&cluster.configuration(index, 3), &folder.settings("cluster.ssl")]));
    }
    cluster.await_voters(0, 3);
    cluster[0].connect().await.declare("q", &[]).await;

    let steps: [&dyn Fn(&Folder); 3] = [
        &|folder| folder.write("ca.pem", old.pem() + &new.pem()),
        &|folder| folder.install(&new.issue("server")),
        &|folder| folder.write("ca.pem", new.pem()),
    ];
    for step in steps {
        for (index, folder) in folders.iter().enumerate() {
            let client = cluster[(index + 1) % 3].connect().await;
            step(folder);
            cluster[index].restart();
            cluster.await_voters(index, 3);
            client.publish("q", persistent(), ["meanwhile"]).await;
        }
    }
    assert_eq!(cluster[0].connect().await.count("q").await, 9);
}
