use super::{address, assert_has, config, error};

const THREE: &str = "cluster.node = MQ-2
    cluster.secret = 0123456789abcdef
    cluster.peers.mq-1 = MQ-1.example
    cluster.peers.mq-2 = 10.0.0.2:4000
    cluster.peers.mq-3 = [fd00::3]
";

#[test]
fn a_node_listens_on_the_port_that_the_list_gives_it() {
    let cluster = config(THREE).cluster.unwrap();
    assert_eq!((cluster.node.as_str(), cluster.listener), ("mq-2", address("[::]:4000")));
    let addresses: Vec<_> = cluster.peers.into_values().collect();
    assert_eq!(addresses, ["mq-1.example:25672", "10.0.0.2:4000", "[fd00::3]:25672"]);
    assert!(config("").cluster.is_none());
}

#[test]
fn what_is_missing_or_wrong_is_named() {
    for (before, after, cause) in [
        ("cluster.node = MQ-2", "", "needs cluster.node"),
        ("= MQ-2", "= mq-4", "needs cluster.peers.mq-4"),
        ("cluster.secret =", "#", "needs cluster.secret"),
        ("0123456789abcdef", "short", "at least 16 characters"),
        ("cluster.peers.mq-3", "#", "3 to 9 lines"),
        ("[fd00::3]", "mq-1.example:25672", "the peer mq-1 has this address too"),
        ("[fd00::3]", "amqp://mq-3", "a host, or a host and a port"),
        ("[fd00::3]", "[fd00::3]\ncluster.ssl.certfile = $(DIR)/some.pem", "needs cluster.ssl.cacertfile"),
    ] {
        assert_has(&error(THREE.replace(before, after)), cause);
    }
}
