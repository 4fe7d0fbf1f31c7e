//! The stream protocol's keys, and the plugin that turns it on.

use crate::{Folder, address, assert_has, config, error, loaded};

const CERTIFICATE: &str = "ssl_options.certfile = $(DIR)/some.pem\nssl_options.keyfile = $(DIR)/some.pem\n";

#[test]
fn only_a_listener_key_turns_it_on() {
    assert!(!config("stream.advertised_host = mq").stream.is_enabled());
    assert_eq!(config("stream.listeners.tcp.1 = 127.0.0.1:1").stream.listeners, [address("127.0.0.1:1")]);

    let secure = config(format!("{CERTIFICATE}stream.listeners.ssl.1 = 5551"));
    assert!(secure.stream.listeners.is_empty() && secure.amqp_tls.is_none());
    assert_eq!(secure.stream.tls.unwrap().addresses, [address("[::]:5551")]);
    assert_has(&error("stream.listeners.ssl.1 = 5551"), "ssl_options.certfile");
}

#[test]
fn the_plugin_opens_the_usual_port_unless_a_key_says_otherwise() {
    let listeners = |text, plugins, variables: &[_]| {
        let folder = Folder::new().with("rabbitmq.conf", text).with("enabled_plugins", plugins);
        let folder = folder.with("other", "['rabbitmq_stream_management'].");
        folder.load(Some("rabbitmq.conf"), variables).unwrap().config.stream.listeners
    };
    let (usual, on) = ([address("[::]:5552")], "[rabbitmq_management,\n rabbitmq_stream].");
    assert_eq!(listeners("", on, &[]), usual);
    assert_eq!(listeners("stream.listeners.tcp.1 = 7", on, &[]), [address("[::]:7")]);
    assert_eq!(listeners("stream.listeners.tcp = none", on, &[]), []);
    assert_eq!(listeners("", "[rabbitmq_streamer]. % rabbitmq_stream", &[]), []);
    assert_eq!(listeners("", "[].", &[("RABBITMQ_ENABLED_PLUGINS_FILE", "DIR/other")]), usual);
    for list in ["ALL", "rabbitmq_mqtt,rabbitmq_stream"] {
        assert_eq!(listeners("", "[].", &[("RABBITMQ_ENABLED_PLUGINS", list)]), usual);
    }
    assert_eq!(listeners("", on, &[("RABBITMQ_ENABLED_PLUGINS", "")]), []);
}

#[test]
fn its_keys_leave_those_of_amqp_alone() {
    let given = config(
        "stream.frame_max = 8192\nstream.heartbeat = 5\nstream.tcp_listen_options.backlog = 9\n\
         stream.advertised_tls_host = mq\nstream.advertised_port = 1\nstream.advertised_tls_port = 2",
    );
    let stream = given.stream;
    assert_eq!((stream.frame_max, stream.heartbeat_seconds, stream.socket_options.backlog), (8192, 5, 9));
    assert_eq!((stream.advertised_port, stream.advertised_tls_port), (Some(1), Some(2)));
    assert_eq!((stream.advertised_host, stream.advertised_tls_host), (None, Some("mq".into())));
    assert_eq!((given.frame_max, given.heartbeat_seconds, given.socket_options.backlog), (131_072, 60, 1024));
}

#[test]
fn the_rest_of_rabbitmqs_keys_are_known() {
    for key in
        ["initial_credits", "num_acceptors.tcp", "tcp_listen_options.tos", "replication.port_range.min"]
    {
        let warnings = loaded(format!("stream.{key} = 1")).warnings;
        assert!(warnings.len() == 1 && !warnings[0].contains("does not know"), "{warnings:?}");
    }
}
