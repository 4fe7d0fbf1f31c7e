//! The files and variables that RabbitMQ heeds besides `rabbitmq.conf`. None is passed over.

use std::path::Path;

use crate::{Folder, address, assert_has, load_with};

const ERLANG: &str = "[{rabbit, [{default_user, <<\"ann\">>}]}].";

#[test]
fn erlang_terms_stop_the_start_wherever_rabbitmq_would_find_them() {
    let folder = |name| Folder::new().with("rabbitmq.conf", "").with("old.conf", "").with(name, ERLANG);
    for name in ["rabbitmq.config", "advanced.config"] {
        for (file, variables) in [
            (Some("rabbitmq.conf"), &[][..]),
            (Some(""), &[]),
            (None, &[("RABBITMQ_CONFIG_FILE", "DIR/rabbitmq")]),
            (Some("old.conf"), &[("LEVERET_CONFIG_DIR", "DIR")]),
        ] {
            assert_has(
                &folder(name).load(file, variables).unwrap_err(),
                &format!("{name}, line 1: rabbit.default_user: Leveret does not"),
            );
        }
    }
    for variable in ["RABBITMQ_CONFIG_FILE", "RABBITMQ_ADVANCED_CONFIG_FILE"] {
        assert_has(&folder("old.config").load(None, &[(variable, "DIR/old")]).unwrap_err(), "Erlang terms");
    }
}

#[test]
fn the_environment_file_is_read_and_the_process_wins_over_it() {
    let script = "# Mine\r\nNODENAME=rabbit@$(hostname)\r\nexport RABBITMQ_DEFAULT_USER=\"ann lee\" # why\r\n\
        DEFAULT_PASS='a$b'\r\nNODE_IP_ADDRESS=127.0.0.1\r\nNODE_PORT=1\r\nZONE=east\r\nulimit -n 4096\r\n";
    let folder =
        Folder::new().with("rabbitmq.conf", "cluster_name = $(ZONE)").with("rabbitmq-env.conf", script);
    for file in ["rabbitmq.conf", ""] {
        let config = folder.load(Some(file), &[("RABBITMQ_NODE_PORT", "2")]).unwrap().config;
        assert_eq!((&config.default_user[..], config.default_pass.expose()), ("ann lee", "a$b"));
        assert_eq!(config.amqp_listeners, [address("127.0.0.1:2")]);
        assert_eq!(config.cluster_name.unwrap(), "east");
    }
}

#[test]
fn the_environment_file_may_name_the_configuration() {
    let folder = Folder::new().with("rabbitmq.conf", "heartbeat = 1").with("other.conf", "heartbeat = 2");
    let script = format!("CONFIG_FILE={}/other", folder.0.path().display());
    let folder = folder.with("rabbitmq-env.conf", script);
    for variable in [("LEVERET_CONFIG_DIR", "DIR"), ("RABBITMQ_CONF_ENV_FILE", "DIR/rabbitmq-env.conf")] {
        assert_eq!(folder.load(None, &[variable]).unwrap().config.heartbeat_seconds, 2);
    }
}

#[test]
fn a_line_that_needs_a_shell_stops_the_start_and_is_not_shown() {
    for line in [
        "DEFAULT_PASS=$(cat hunter2)",
        "DEFAULT_PASS=\"hunter2",
        "MNESIA_BASE=~/hunter2",
        ". /etc/hunter2",
        "NODENAME=a; DEFAULT_PASS=hunter2",
    ] {
        let folder = Folder::new().with("rabbitmq.conf", "").with("rabbitmq-env.conf", format!("\n{line}"));
        let message = folder.load(Some("rabbitmq.conf"), &[]).unwrap_err();
        assert_has(&message, "rabbitmq-env.conf, line 2: Leveret runs no shell");
        assert!(!message.contains("hunter2"));
    }
}

#[test]
fn the_data_goes_on_rabbitmqs_volume_or_the_start_stops() {
    for name in ["RABBITMQ_MNESIA_DIR", "RABBITMQ_MNESIA_BASE"] {
        let data_dir = |text, own| {
            load_with(text, &[(name, "/volume"), ("LEVERET_DATA_DIR", own)]).map(|read| read.config.data_dir)
        };
        assert_eq!(data_dir("", "").unwrap(), Path::new("/volume/leveret"));
        assert_eq!(data_dir("data_dir = /chosen", "").unwrap(), Path::new("/chosen"));
        assert_eq!(data_dir("", "/volume/mine").unwrap(), Path::new("/volume/mine"));
        assert_has(&data_dir("", "/var/lib/leveret").unwrap_err(), "Set LEVERET_DATA_DIR=/volume/leveret");
    }
}

#[test]
fn variables_with_settings_that_are_not_read_stop_the_start() {
    for (name, value) in [
        ("RABBITMQ_SSL_CERTFILE", "a.pem"),
        ("RABBITMQ_SSL_FAIL_IF_NO_PEER_CERT", "true"),
        ("RABBITMQ_MANAGEMENT_SSL_KEYFILE", "a.key"),
        ("RABBITMQ_DEFAULT_PASS_FILE", "secret"),
        ("RABBITMQ_LOAD_DEFINITIONS", "yes"),
        ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+S 2 -rabbitmq_management load_definitions \"a.json\""),
    ] {
        assert_has(&load_with("", &[(name, value)]).unwrap_err(), &format!("{name}: Leveret does not read"));
    }
    let tuned = load_with("", &[("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+S 2:2")]).unwrap();
    assert_has(&tuned.warnings[0], "tunes the Erlang runtime");
}
