use leveret_config::{Cluster, DnsDiscovery};

use super::{Folder, address, assert_has, load_with};

const COOKIE: (&str, &str) = ("RABBITMQ_ERLANG_COOKIE", "0123456789abcdef");
const POD: &str = "rabbit@mq-1.nodes.shop";
const PODS: &str = "cluster_formation.peer_discovery_backend = k8s
    cluster_formation.target_cluster_size_hint = 3
";
const LIST: &str = "cluster_formation.classic_config.nodes.1 = rabbit@mq.east
    cluster_formation.classic_config.nodes.2 = rabbit@MQ.west
    cluster_formation.classic_config.nodes.3 = hare@10.0.0.3
";
const DNS: &str = "cluster_formation.peer_discovery_backend = dns
    cluster_formation.target_cluster_size_hint = 3
    cluster_formation.dns.hostname = mq.example.
";

fn cluster(text: &str, node: &str) -> Result<Option<Cluster>, String> {
    load_with(text, &[COOKIE, ("RABBITMQ_NODENAME", node)]).map(|loaded| loaded.config.cluster)
}

#[track_caller]
fn addresses(text: &str, node: &str) -> Vec<String> {
    cluster(text, node).unwrap().unwrap().peers.into_values().collect()
}

#[test]
fn a_pods_name_gives_the_others_under_every_spelling_of_the_backend() {
    for backend in ["k8s", "kubernetes", "rabbit_peer_discovery_k8s"] {
        let expected = ["mq-0.nodes.shop:25672", "mq-1.nodes.shop:25672", "mq-2.nodes.shop:25672"];
        assert_eq!(addresses(&PODS.replace("k8s", backend), POD), expected);
    }
    let more = "cluster_formation.k8s.ordinal_start = 1
        cluster_formation.k8s.hostname_suffix = .nodes
        cluster_formation.k8s.seed_node = rabbit@a-1-1.nodes
        cluster.listener = 4000";
    let expected = ["a-1-1.nodes:4000", "a-1-2.nodes:4000", "a-1-3.nodes:4000"];
    assert_eq!(addresses(&format!("{PODS}{more}"), "rabbit@a-1-3"), expected);
}

#[test]
fn a_node_with_a_list_of_several_never_runs_alone() {
    let (same_number, one_pod) =
        (LIST.replace("nodes.2", "nodes.1").replace("nodes.3", "nodes.1"), PODS.replace("= 3", "= 1"));
    for (text, node) in [(same_number, "hare@10.0.0.3"), (one_pod + LIST, "rabbit@mq-0.nodes")] {
        assert!(cluster(&text, node).unwrap_err().contains("would run alone"), "{text}");
    }
}

#[test]
fn a_list_names_its_nodes_by_their_hosts() {
    let text = format!("{LIST}distribution.listener.interface = 10.0.0.2");
    let variables = [COOKIE, ("RABBITMQ_NODENAME", "rabbit@mq.west"), ("RABBITMQ_DIST_PORT", "4000")];
    let found = load_with(text, &variables).unwrap().config.cluster.unwrap();
    assert_eq!((found.node.as_str(), found.listener), ("mq.west", address("10.0.0.2:4000")));
    assert_eq!(Vec::from_iter(found.peers.into_values()), ["10.0.0.3:4000", "mq.east:4000", "mq.west:4000"]);
}

#[test]
fn without_a_node_name_the_machines_name_is_looked_for_in_the_list() {
    let machine = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let host = format!("{}.example", machine.split('.').next().unwrap());
    assert_eq!(cluster(&LIST.replace("10.0.0.3", &host), "rabbit").unwrap().unwrap().node, host);
}

#[test]
fn dns_leaves_the_others_to_be_found() {
    let found = cluster(DNS, "rabbit@a.example").unwrap().unwrap();
    let expected = DnsDiscovery { name: "mq.example.".into(), size: 3, has_long_names: true, port: 25672 };
    assert_eq!((found.size(), found.peers.len(), found.discovery), (3, 1, Some(expected)));
}

#[test]
fn a_cluster_of_one_is_a_single_node_and_needs_no_secret() {
    let alone = "cluster_formation.classic_config.nodes.1 = rabbit@mq-0";
    for text in [&PODS.replace("= 3", "= 1"), alone] {
        assert_eq!(load_with(text, &[("RABBITMQ_NODENAME", "rabbit@mq-0")]).unwrap().config.cluster, None);
    }
}

#[test]
fn an_only_pod_knows_where_the_next_ones_would_listen() {
    let later = |text: &str| {
        load_with(text, &[COOKIE, ("RABBITMQ_NODENAME", "rabbit@mq-0.nodes")]).unwrap().config.later_pods
    };
    assert_eq!(later(&PODS.replace("= 3", "= 1")), ["mq-1.nodes:25672", "mq-2.nodes:25672"]);
    assert_eq!(later(PODS), [""; 0]);
}

#[test]
fn keys_that_do_not_determine_the_members_stop_the_start() {
    let with = |line: &str| format!("{PODS}cluster_formation.{line}");
    for (text, node, cause) in [
        (PODS.replace("k8s", "aws"), POD, "classic_config, dns or k8s only"),
        (PODS.replace("k8s", "rabbit_peer_discovery_consul"), POD, "classic_config, dns or k8s only"),
        (PODS.replace("k8s", "classic_config"), POD, "list every node"),
        (PODS.replace("cluster_formation.peer", "#"), POD, "list every node"),
        (
            PODS.replace("cluster_formation.target", "#"),
            POD,
            "needs cluster_formation.target_cluster_size_hint",
        ),
        (PODS.replace("discovery_backend", "discovery"), POD, "unknown key"),
        (PODS.replace("= 3", "= 2"), POD, "the loss of either"),
        (PODS.replace("= 3", "= 10"), POD, "3 to 9, and not 10"),
        (PODS.replace("= 3", "= 1"), POD, "this is pod 1"),
        (PODS.into(), "rabbit@mq-3.nodes", "the pods 0 to 2"),
        (PODS.into(), "rabbit@10.0.0.1", "does not end in a number"),
        (PODS.into(), "rabbit@mq-1", "rabbit@POD.SERVICE.NAMESPACE"),
        (PODS.into(), "rabbit@a b", "RABBITMQ_NODENAME: expected a name"),
        (with("k8s.seed_node = rabbit@other-0.nodes.shop"), POD, "not a pod of this StatefulSet"),
        (LIST.into(), "rabbit@mq", "this node's host is mq,"),
        (LIST.replace("MQ.west", "mq.east"), "rabbit@mq.east", "several nodes are listed on mq.east"),
        (LIST.replace("hare@", ""), "rabbit@mq.east", "a node's name, such as"),
        (format!("{LIST}cluster_formation.target_cluster_size_hint = 5"), "rabbit@mq.east", "3 are listed"),
        (DNS.replace("= 3", "= 1"), POD, "each host of mq.example. would run alone"),
        ("cluster_formation.consul.host = consul".into(), POD, "no other names its nodes"),
        ("cluster_formation.k8s.service_name = mq".into(), POD, "no other names its nodes"),
        ("cluster_formation.k8s.hostname_suffix = .mq".into(), POD, "no other names its nodes"),
        ("cluster_nodes.disc.1 = rabbit@mq-0".into(), POD, "no other names its nodes"),
        (DNS.replace("cluster_formation.dns", "#"), POD, "needs cluster_formation.dns.hostname"),
        (DNS.replace("cluster_formation.peer", "#"), POD, "needs cluster_formation.peer_discovery_backend"),
    ] {
        assert_has(&cluster(&text, node).unwrap_err(), cause);
    }
}

#[test]
fn another_backends_key_is_ignored_beside_keys_that_name_the_nodes() {
    let text = format!("{PODS}cluster_formation.consul.host = $(UNSET)");
    let loaded = load_with(text, &[COOKIE, ("RABBITMQ_NODENAME", POD)]).unwrap();
    assert_has(&loaded.warnings[0], "consul.host: ignored: Leveret finds its peers by");
    assert_eq!(loaded.config.cluster.unwrap().size(), 3);
}

#[test]
fn an_even_size_gives_a_warning() {
    let loaded = load_with(PODS.replace("= 3", "= 4"), &[COOKIE, ("RABBITMQ_NODENAME", POD)]).unwrap();
    assert_has(&loaded.warnings[0], "no more nodes than one of 3");
}

#[test]
fn leverets_own_list_wins_over_rabbitmqs_keys() {
    let text =
        "cluster_formation.peer_discovery_backend = aws\ncluster.node = a\ncluster.secret = 0123456789abcdef
        cluster.peers.a = a\ncluster.peers.b = b\ncluster.peers.c = c";
    assert_eq!(addresses(text, POD), ["a:25672", "b:25672", "c:25672"]);
}

#[test]
fn the_secret_is_the_key_or_else_the_variable_or_else_the_cookie_file() {
    let folder = Folder::new().with("a.conf", PODS).with(".erlang.cookie", "that of the cookie file\n");
    let folder = folder.with("b.conf", format!("{PODS}cluster.secret = that of the key itself"));
    let secret = |file, more: &[(&str, &str)]| {
        let loaded = folder.load(Some(file), &[&[("RABBITMQ_NODENAME", POD)], more].concat());
        loaded.map(|loaded| loaded.config.cluster.unwrap().secret.expose().to_owned())
    };
    assert_eq!(secret("b.conf", &[COOKIE]).unwrap(), "that of the key itself");
    assert_eq!(secret("a.conf", &[COOKIE, ("HOME", "DIR")]).unwrap(), COOKIE.1);
    assert_eq!(secret("a.conf", &[("HOME", "DIR")]).unwrap(), "that of the cookie file");
    assert_has(&secret("a.conf", &[]).unwrap_err(), "a cluster needs a secret");
    let refusal = secret("a.conf", &[(COOKIE.0, "hunter2")]).unwrap_err();
    assert!(refusal.contains("at least 16 characters") && !refusal.contains("hunter2"));
    let erlang_tls = ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-proto_dist inet_tls");
    assert_has(&secret("a.conf", &[COOKIE, erlang_tls]).unwrap_err(), "cluster.ssl.certfile");
}

#[test]
fn the_cluster_operators_spelling_of_tls_for_web_amqp_is_read() {
    let text = "web_amqp.tls.port = 1\nweb_amqp.tls.certfile = $(DIR)/some.pem\nweb_amqp.tls.keyfile = $(DIR)/some.pem";
    assert_eq!(super::config(text).amqp10.web.listeners.tls.unwrap().addresses, [address("[::]:1")]);
}
