use leveret_config::Config;

use crate::{Folder, address, assert_has, error, load_with};

#[test]
fn nothing_at_all_gives_the_defaults() {
    let read = Folder::new().load(None, &[]).unwrap();
    assert_eq!((read.config, read.warnings), (Config::default(), Vec::new()));
}

#[test]
fn leverets_variable_wins_over_rabbitmqs_which_wins_over_the_file() {
    let variables = [
        ("RABBITMQ_DEFAULT_USER", "theirs"),
        ("LEVERET_DEFAULT_USER", "ours"),
        ("RABBITMQ_DEFAULT_PASS", "'a' #$(b)"),
        ("RABBITMQ_DEFAULT_VHOST", ""),
    ];
    let text = "default_user = file\ndefault_pass = file\ndefault_vhost = file";
    let config = load_with(text, &variables).unwrap().config;
    assert_eq!(
        [&config.default_user, config.default_pass.expose(), &config.default_vhost],
        ["ours", "'a' #$(b)", "file"]
    );
}

#[test]
fn the_node_port_keeps_the_address_of_the_files_listener() {
    let read =
        load_with("listeners.tcp.a = 127.0.0.1:1\nlisteners.tcp.b = 2", &[("RABBITMQ_NODE_PORT", "3")]);
    assert_eq!(read.unwrap().config.amqp_listeners, [address("127.0.0.1:3")]);
}

#[test]
fn a_bad_variable_is_named() {
    let message = load_with("", &[("RABBITMQ_NODE_PORT", "amqp")]).unwrap_err();
    assert_has(&message, "environment variable RABBITMQ_NODE_PORT = amqp: expected");
}

#[test]
fn variables_are_filled_in_once() {
    let read = load_with("cluster_name = $(A)-$(B)", &[("A", "$(B)"), ("B", "#b")]);
    assert_eq!(read.unwrap().config.cluster_name.unwrap(), "$(B)-#b");
    assert_has(&error("cluster_name = $(ZONE)"), "variable ZONE is not set");
}

#[test]
fn a_value_cannot_grow_without_limit() {
    let message =
        load_with(format!("data_dir = {}", "$(A)".repeat(99)), &[("A", &"a".repeat(999))]).unwrap_err();
    assert_has(&message, "64 KiB");
}

#[test]
fn the_flag_wins_over_the_variable_that_names_the_file() {
    let folder = Folder::new().with("one.conf", "heartbeat = 1").with("two.conf", "heartbeat = 2");
    let heartbeat =
        |flag| folder.load(flag, &[("RABBITMQ_CONFIG_FILE", "DIR/one")]).unwrap().config.heartbeat_seconds;
    assert_eq!((heartbeat(None), heartbeat(Some("two.conf"))), (1, 2));
}
