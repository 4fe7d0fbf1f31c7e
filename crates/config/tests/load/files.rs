use crate::{Folder, assert_has, config, error};

#[test]
fn a_missing_file_is_an_error() {
    assert_has(&Folder::new().load(Some("no.conf"), &[]).unwrap_err(), "DIR/no.conf: cannot read");
    assert_has(&error("include no.conf"), "line 1: cannot include DIR/no.conf");
}

#[test]
fn conf_d_is_read_in_order_beside_a_rabbitmq_conf_only() {
    let folder = Folder::new()
        .with("rabbitmq.conf", "heartbeat = 1")
        .with("other.conf", "heartbeat = 1")
        .with("conf.d/20.conf", "heartbeat = 3")
        .with("conf.d/10.conf", "heartbeat = 2")
        .with("conf.d/30.conf.old", "heartbeat = 4");
    let heartbeat = |file, variables| folder.load(Some(file), variables).unwrap().config.heartbeat_seconds;
    assert_eq!(heartbeat("rabbitmq.conf", &[]), 3);
    assert_eq!(heartbeat("other.conf", &[]), 1);
    assert_eq!(heartbeat("other.conf", &[("RABBITMQ_CONFIG_FILES", "DIR/conf.d")]), 4);
    assert_eq!(heartbeat("other.conf", &[("RABBITMQ_CONFIG_FILES", "DIR/conf.d/*.conf")]), 3);
}

#[test]
fn included_files_are_read_in_the_place_of_the_line() {
    let folder = Folder::new()
        .with("[a]/main.conf", "heartbeat = 1\ninclude more/*.conf # parts\ninclude none/*\nchannel_max = 1")
        .with("[a]/more/b.conf", "heartbeat = 2\nchannel_max = 2");
    let config = folder.load(Some("[a]/main.conf"), &[]).unwrap().config;
    assert_eq!((config.heartbeat_seconds, config.channel_max), (2, 1));
}

#[test]
fn size_depth_and_number_of_files_are_limited() {
    assert_eq!(config("#".repeat(1 << 20)), config(""));
    assert_has(&error("#".repeat((1 << 20) + 1)), "limit of 1 MiB");
    assert_has(&error("heartbeat = 1\n".repeat(4097)), "limit of 4096 settings");
    assert_has(&error("include a.conf"), "include itself");
    assert_has(&error("include some.pem\n".repeat(256)), "limit of 256 files");
}

#[test]
fn an_advanced_config_is_refused_for_an_entry_that_is_not_read() {
    let folder = Folder::new().with("rabbitmq.conf", "").with("advanced.config", "%% Nothing\n[\n].\n");
    assert!(folder.load(Some("rabbitmq.conf"), &[]).is_ok());
    let folder = folder.with("advanced.config", "[{rabbit, [{loopback_users, []}]}].");
    assert_has(
        &folder.load(Some("rabbitmq.conf"), &[]).unwrap_err(),
        "DIR/advanced.config, line 1: rabbit.loopback_users: Leveret does not",
    );
    let named = folder.load(None, &[("RABBITMQ_ADVANCED_CONFIG_FILE", "DIR/advanced.config")]);
    assert_has(&named.unwrap_err(), "Erlang terms");
}

#[test]
fn the_data_directory_is_found_without_what_other_keys_need() {
    let find = |text: &str| {
        let folder = super::Folder::new().with("a.conf", text);
        let variable = |name: &str| (name == "BASE").then(|| "/srv".to_owned());
        leveret_config::find_data_dir(Some(&folder.0.path().join("a.conf")), &variable)
    };
    let text = "data_dir = $(OLD)\nssl_options.password = $(UNSET)\nssl_options.keyfile = /absent\n\
        data_dir = $(BASE)/mq";
    assert_eq!(find(text).unwrap(), std::path::Path::new("/srv/mq"));
    assert!(find("data_dir = $(UNSET)").is_err() && find("datadir = /srv").is_err());
}
