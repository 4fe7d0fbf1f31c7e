use leveret_config::Config;

use crate::{address, config, load_with};

const AMQPS_ONLY: &str =
    "listeners.tcp = none\nlisteners.ssl.a = 10.0.0.1:5671\nssl_options.certfile = $(DIR)/some.pem\n";
const HTTPS_ONLY: &str = "management.ssl.ip = 10.0.0.1\nmanagement.ssl.certfile = $(DIR)/some.pem\n";

fn with_flags(text: &str, amqp: &str, http: &str) -> Config {
    let mut config = config(text);
    config.override_amqp(amqp.parse().unwrap());
    config.override_http(http.parse().unwrap());
    config
}

#[test]
fn a_port_alone_keeps_the_files_address() {
    let moved = with_flags("listeners.tcp.a = 127.0.0.1:5672\nmanagement.tcp.ip = ::1", "5673", ":15673");
    assert_eq!(moved.amqp_listeners, [address("127.0.0.1:5673")]);
    assert_eq!(moved.http_listener, Some(address("[::1]:15673")));
    assert_eq!(with_flags("", "5673", "15673").amqp_listeners, [address("[::]:5673")]);
}

#[test]
fn a_port_alone_keeps_tls_where_the_file_has_only_that() {
    let moved = with_flags(&format!("{AMQPS_ONLY}{HTTPS_ONLY}"), "5673", "15673");
    assert_eq!((moved.amqp_listeners, moved.http_listener), (vec![], None));
    assert_eq!(moved.amqp_tls.unwrap().addresses, [address("10.0.0.1:5673")]);
    assert_eq!(moved.http_tls.unwrap().addresses, [address("10.0.0.1:15673")]);

    for (variable, moved) in [
        (("RABBITMQ_NODE_PORT", "3"), "10.0.0.1:3"),
        (("RABBITMQ_NODE_IP_ADDRESS", "10.0.0.2"), "10.0.0.2:5671"),
    ] {
        let config = load_with(AMQPS_ONLY, &[variable]).unwrap().config;
        assert_eq!(
            (config.amqp_listeners, config.amqp_tls.unwrap().addresses),
            (vec![], vec![address(moved)])
        );
    }
}

#[test]
fn a_port_alone_opens_only_loopback_where_the_file_has_no_listener() {
    let opened = with_flags("listeners.tcp = none\nmanagement.tcp.listener = none", "1", "2");
    assert_eq!(opened.amqp_listeners, [address("127.0.0.1:1")]);
    assert_eq!(opened.http_listener, Some(address("127.0.0.1:2")));
}

#[test]
fn an_address_with_a_port_is_a_plain_listener() {
    let both = with_flags(AMQPS_ONLY, "127.0.0.1:1", "127.0.0.1:2");
    assert_eq!(both.amqp_listeners, [address("127.0.0.1:1")]);
    assert_eq!(both.amqp_tls.unwrap().addresses, [address("10.0.0.1:5671")]);
}
