use leveret_config::{
    AuthMechanism, CertificateLogin, Config, Level, Limit, Log, MetricsAccess, QueueType, SanType,
};

use crate::{address, assert_has, config, loaded};

#[test]
fn limits_on_what_clients_multiply_are_read() {
    let text = "cluster_queue_limit = 1\ncluster_exchange_limit = infinity\ncluster_binding_limit = 3\n\
        cluster_consumer_limit = 4\nconsumer_max_per_channel = 5\nmax_arguments = 60\npublish.max_cc_keys = 7\n\
        publish.max_copies = 8\npublish.max_routing_steps = 9000\ntopology_memory = 1GiB";
    let expected = leveret_config::Quotas {
        cluster_queue_limit: Some(1),
        cluster_exchange_limit: None,
        cluster_binding_limit: Some(3),
        cluster_consumer_limit: Some(4),
        consumer_max_per_channel: Some(5),
        max_arguments: 60,
        max_cc_keys: 7,
        max_copies: 8,
        max_routing_steps: 9000,
        topology_memory_bytes: Some(1 << 30),
    };
    assert_eq!(config(text).quotas, expected);
}

#[test]
fn limits_of_the_protocol_are_read_with_their_units() {
    let text = "channel_max = 0\nframe_max = 16KB\nheartbeat = 7\nmax_message_size = 1MB\n\
        consumer_timeout = 3000\nconnection_max = 9\nmessage_memory = 1GiB\ndefault_queue_type = quorum\n\
        client_memory = 2GiB";
    let expected = Config {
        channel_max: 65535,
        frame_max: 16384,
        heartbeat_seconds: 7,
        max_message_size: 1_000_000,
        consumer_timeout_ms: Some(3000),
        connection_max: Some(9),
        message_memory_bytes: 1 << 30,
        client_memory_bytes: Some(2 << 30),
        default_queue_type: QueueType::Quorum,
        ..Config::default()
    };
    assert_eq!(config(text), expected);
}

#[test]
fn an_endless_timeout_cannot_overflow_a_deadline() {
    assert_eq!(config("consumer_timeout = 9223372036854775807").consumer_timeout_ms, None);
    assert_eq!(config("handshake_timeout = infinity").handshake_timeout_ms, 86_400_000);
}

#[test]
fn listed_listeners_replace_the_default_and_none_wins_in_any_order() {
    let listed = config("listeners.tcp.a = 127.0.0.1:1\nlisteners.tcp.b = ::1:2\nlisteners.tcp.c = [::1]:2");
    assert_eq!(listed.amqp_listeners, [address("127.0.0.1:1"), address("[::1]:2")]);
    assert_eq!(config("listeners.tcp = none\nlisteners.tcp.a = 1").amqp_listeners, []);
}

#[test]
fn http_listeners_move_and_turn_off() {
    let moved =
        config("management.listener.port = 80\nmanagement.tcp.ip = 10.0.0.1\nprometheus.tcp.port = 9");
    assert_eq!(moved.http_listener, Some(address("10.0.0.1:80")));
    assert_eq!(moved.prometheus_listener, Some(address("[::]:9")));
    let off = config("management.tcp.listener = none\nprometheus.tcp.listener = none");
    assert_eq!((off.http_listener, off.prometheus_listener), (None, None));
}

#[test]
fn guest_stays_on_loopback_until_it_is_freed_by_name() {
    assert_eq!(config("loopback_users.Ann\\.Lee = true").loopback_users, ["guest", "Ann.Lee"]);
    assert!(config("loopback_users.guest = false").loopback_users.is_empty());
    assert!(config("loopback_users = none\nloopback_users.ann = true").loopback_users.is_empty());
    assert_has(&loaded("loopback_users.GUEST = false").warnings[0], "letter case");
}

#[test]
fn the_first_user_gets_the_listed_tags_and_permissions() {
    let first = config(
        "default_user_tags.Monitoring = true\ndefault_user_tags.management = false\n\
        default_permissions.configure = ''\ndefault_permissions.read = ^(a|b)$",
    );
    assert_eq!(first.default_user_tags, ["monitoring"]);
    let permissions = first.default_permissions;
    assert_eq!([permissions.configure, permissions.write, permissions.read], ["", ".*", "^(a|b)$"]);
}

#[test]
fn the_default_password_confines_a_user_unless_it_is_freed() {
    assert_has(&loaded("default_user = admin").warnings[0], "set default_pass");
    let is_confined = |more| {
        let config = loaded(format!("default_user = admin\n{more}")).config;
        config.confines_default_password && config.users_with_loopback_rule.is_empty()
    };
    // A later `default_pass` does not change the password of a user that exists.
    let lines = ["", "default_pass = other", "loopback_users.admin = false", "loopback_users = none"];
    assert_eq!(lines.map(is_confined), [true, true, false, false]);
}

#[test]
fn mechanisms_are_offered_in_the_order_of_their_numbers() {
    let read = loaded(
        "auth_mechanisms.10 = plain\nauth_mechanisms.2 = AMQPLAIN\nauth_mechanisms.3 = RABBIT-CR-DEMO",
    );
    assert_eq!(read.config.auth_mechanisms, [AuthMechanism::AmqPlain, AuthMechanism::Plain]);
    assert_eq!(read.warnings.len(), 1);
}

#[test]
fn the_alternative_name_is_chosen_before_or_after_the_source() {
    let text =
        "ssl_cert_login_san_type = uri\nssl_cert_login_from = subject_alt_name\nssl_cert_login_san_index = 2";
    let expected = CertificateLogin::SubjectAlternativeName { san_type: SanType::Uri, index: 2 };
    assert_eq!(config(text).certificate_login, expected);
}

#[test]
fn an_absolute_limit_wins_over_a_relative_one() {
    let read = loaded(
        "disk_free_limit.absolute = 2GB\ndisk_free_limit.relative = 1.5\nvm_memory_high_watermark.relative = 0.25",
    );
    assert_eq!(read.config.disk_free_limit, Limit::Absolute(2_000_000_000));
    assert_eq!(read.config.memory_high_watermark.bytes(1000), 250);
    assert_has(&read.warnings[0], "disk_free_limit.relative: ignored");
}

#[test]
fn the_console_takes_the_file_settings_that_it_lacks() {
    let text = "log.console.level = critical\nlog.file.level = debug\nlog.file.formatter = json";
    assert_eq!(config(text).log, Log { level: Level::Error, json: true });
}

#[test]
fn settings_that_ask_for_what_leveret_does_anyway_are_silent() {
    let text = "log.console = true\nlog.file = false\nauth_backends.1 = internal\nproxy_protocol = false\n\
        ssl_options.crl_check = false\ndefinitions.import_backend = local_filesystem\nvhost_max = infinity";
    assert_eq!(config(text), Config::default());
}

#[test]
fn each_key_that_means_nothing_here_gives_one_warning() {
    let read = loaded(
        "cluster_formation.node_type = $(UNSET)\ntracing.directory = 1\nlog.file.rotation.date = $D0\n\
        net_ticktime = 1\nnet_ticktime = 2\nsome_plugin.colour = red\nlog.file = rabbit.log",
    );
    assert_eq!(read.config, Config::default());
    assert_eq!(read.warnings.len(), 6);
    assert_eq!(
        read.warnings[1],
        "DIR/a.conf, line 2: tracing.directory: ignored: Leveret does not have this plugin"
    );
}

#[test]
fn a_line_about_guest_wins_over_the_images_default() {
    let image = "guest_from_local_networks = true\n";
    assert!(config(image).guest_from_local_networks);
    assert!(!config(format!("loopback_users.guest = true\n{image}")).guest_from_local_networks);
}

#[test]
fn metrics_name_queues_to_other_machines_once_a_key_opens_the_port() {
    for (text, access) in [
        ("", MetricsAccess::LoginForNames),
        ("prometheus.return_per_object_metrics = false", MetricsAccess::LoginForNames),
        ("prometheus.return_per_object_metrics = true", MetricsAccess::Open),
        ("prometheus.tcp.port = 15692", MetricsAccess::Open),
        ("prometheus.authentication.enabled = false", MetricsAccess::Open),
        ("prometheus.tcp.port = 9\nprometheus.authentication.enabled = true", MetricsAccess::LoginForAll),
    ] {
        assert_eq!(config(text).metrics.access, access, "{text}");
    }
}

#[test]
fn paths_are_read_with_or_without_their_slashes() {
    for (written, read) in [("mq", "/mq"), ("/a/b/", "/a/b"), ("/", "")] {
        assert_eq!(config(format!("management.path_prefix = {written}")).http_path_prefix, read);
    }
}

#[test]
fn the_defaults_of_virtual_hosts_are_read_with_their_units() {
    let defaults = config(
        "default_policies.operator.a.message_ttl = 1h30m\ndefault_policies.operator.a.expires = 500\n\
        default_policies.operator.a.max_length_bytes = 1MB\n\
        default_users.Ann.tags = Monitoring, mine\ndefault_users.ann.tags = management",
    )
    .vhost_defaults;
    let definition = defaults.policies["a"].definition.iter().map(|(key, &number)| (key.as_str(), number));
    assert_eq!(
        Vec::from_iter(definition),
        [("expires", 500), ("max-length-bytes", 1_000_000), ("message-ttl", 5_400_000)]
    );
    assert_eq!(defaults.users["Ann"].tags, ["monitoring", "mine"]);
    assert_eq!(defaults.users["ann"].tags, ["management"]);
}

#[test]
fn the_lower_of_the_two_limits_on_connections_counts() {
    assert_eq!(config("ranch_connection_max = 5").connection_max, Some(5));
    assert_eq!(config("ranch_connection_max = 5\nconnection_max = 3").connection_max, Some(3));
}
