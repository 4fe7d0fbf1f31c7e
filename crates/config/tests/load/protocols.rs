//! The keys of AMQP 1.0, MQTT, STOMP and WebSockets, and the plugins that turn them on.

use leveret_config::{Config, DefaultLogin, Secret};

use crate::{Folder, address, assert_has, config, error, loaded};

/// The plain ports of MQTT, STOMP, and WebSockets for MQTT, STOMP and AMQP.
fn ports(config: &Config) -> [Vec<u16>; 5] {
    let Config { mqtt, stomp, amqp10, .. } = config;
    [&mqtt.listeners, &stomp.listeners, &mqtt.web.listeners, &stomp.web.listeners, &amqp10.web.listeners]
        .map(|listeners| listeners.plain.iter().map(|address| address.port()).collect())
}

#[test]
fn only_a_listener_key_opens_a_port() {
    let quiet =
        config("mqtt.vhost = a\nstomp.default_user = b\nweb_mqtt.ws_path = /c\nweb_amqp.tcp.backlog = 1");
    assert_eq!(ports(&quiet).concat(), []);
    let given = config(
        "mqtt.listeners.tcp.a = 1\nmqtt.listeners.tcp.b = 2\nstomp.listeners.tcp.1 = 3\nweb_mqtt.tcp.ip = ::1\n\
         web_stomp.port = 4\nweb_amqp.tcp.listener = 127.0.0.1:5",
    );
    assert_eq!(ports(&given), [vec![1, 2], vec![3], vec![15675], vec![4], vec![5]]);
    assert_eq!(given.mqtt.web.listeners.plain, [address("[::1]:15675")]);
    assert_eq!((given.amqp_listeners, given.http_listener), (quiet.amqp_listeners, quiet.http_listener));
}

#[test]
fn a_plugin_opens_its_usual_port_and_those_of_the_plugins_that_it_needs() {
    let opened = |text, plugins| {
        let folder = Folder::new().with("rabbitmq.conf", text).with("enabled_plugins", plugins);
        ports(&folder.load(Some("rabbitmq.conf"), &[]).unwrap().config).concat()
    };
    assert_eq!(opened("", "[rabbitmq_mqtt]."), [1883]);
    assert_eq!(opened("", "[rabbitmq_web_stomp_examples]."), [61613, 15674]);
    assert_eq!(opened("", "[rabbitmq_web_amqp]."), [15678]);
    assert_eq!(opened("", "ALL"), [1883, 61613, 15675, 15674]);
    assert_eq!(opened("mqtt.listeners.tcp = none", "[rabbitmq_web_mqtt]."), [15675]);
    assert_eq!(opened("web_mqtt.tcp.listener = none", "[rabbitmq_web_mqtt]."), [1883]);
}

#[test]
fn websockets_have_tls_options_of_their_own() {
    let given = config(
        "ssl_options.certfile = $(DIR)/some.pem\nssl_options.depth = 1\nmqtt.listeners.ssl.1 = 8883\n\
         web_stomp.ssl.certfile = $(DIR)/some.pem",
    );
    assert_eq!(ports(&given).concat(), []);
    let listed: Vec<_> =
        given.messaging_tls().map(|it| (it.addresses[0].port(), it.tls.max_intermediates)).collect();
    assert_eq!(listed, [(8883, Some(1)), (15673, None)]);
    assert_has(&error("web_mqtt.ssl.port = 1"), "web_mqtt.ssl.certfile");
    assert_eq!(config("web_mqtt.ssl.listener = none"), Config::default());
}

#[test]
fn a_client_without_a_login_is_guest_unless_a_key_says_otherwise() {
    let login =
        |user: &str, password| Some(DefaultLogin { user: user.into(), password: Secret::new(password) });
    assert_eq!(config("default_user = ann\ndefault_pass = a").anonymous_login, login("guest", "guest"));
    assert_eq!(
        config("anonymous_login_pass = b\nanonymous_login_user = bo").anonymous_login,
        login("bo", "b")
    );
    assert_eq!(config("anonymous_login_user = none\nanonymous_login_pass = b").anonymous_login, None);
    assert_eq!(
        config("stomp.default_user = cy\nstomp.default_pass = c").stomp.default_login,
        login("cy", "c")
    );
}

#[test]
fn a_check_that_leveret_lacks_stops_the_start() {
    for line in ["web_stomp.use_http_auth = true", "web_stomp.ssl.psk_identity = x"] {
        assert_has(&error(line), "Remove the line");
    }
}

#[test]
fn the_rest_of_rabbitmqs_keys_are_known() {
    for key in [
        "mqtt.login_timeout",
        "mqtt.mailbox_soft_limit",
        "mqtt.retained_message_store",
        "mqtt.message_interceptors.incoming.set_client_id_annotation.enabled",
        "mqtt.tcp_listen_options.send_timeout",
        "stomp.num_acceptors.ssl",
        "web_mqtt.cowboy_opts.idle_timeout",
        "web_stomp.max_connections",
        "web_stomp.ssl.honor_ecc_order",
    ] {
        let warnings = loaded(format!("{key} = 1")).warnings;
        assert!(warnings.len() == 1 && !warnings[0].contains("does not know"), "{warnings:?}");
    }
}
