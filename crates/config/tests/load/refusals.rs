use crate::{assert_has, error, load_with};

#[test]
fn a_bad_value_is_named_with_its_file_line_key_and_what_is_accepted() {
    assert_eq!(
        error("# Tuning\n\nheartbeat = soon"),
        "DIR/a.conf, line 3: heartbeat = soon: expected a whole number from 0 to 65535"
    );
}

#[test]
fn values_out_of_range_are_refused() {
    for (line, accepted) in [
        ("frame_max = 4095", "from 4096"),
        ("max_message_size = 513MiB", "to 536870912"),
        ("message_memory = 1MB", "at least 1048576"),
        ("consumer_timeout = 30m", "milliseconds"),
        ("network_threads = 0", "from 1"),
        ("vm_memory_high_watermark.relative = 0,6", "decimal point"),
        ("default_queue_type = lazy", "classic, quorum, stream"),
        ("listeners.tcp = 5672", "none"),
        ("load_definitions = $(DIR)/missing.json", "a path that exists"),
        ("management.path_prefix = /{mq}", "a path such as /mq"),
        ("default_policies.operator.a.expires = 1 month", "a duration such as"),
        ("credential_validator.validation_backend = our_own_plugin", "one of"),
        ("credential_validator.validation_backend = rabbit_credential_validator_password_regexp", "needs"),
        ("vhost_max = 0", "above 0"),
        ("default_user = ''", "1 to 255 bytes"),
        ("default_permissions.read =", "missing"),
        ("auth_mechanisms.1 = ANONYMOUS", "no client could log in"),
    ] {
        assert_has(&error(line), accepted);
    }
}

#[test]
fn a_likely_typo_names_the_key_that_was_meant() {
    for (written, meant) in [
        ("hearbeat", "heartbeat"),
        ("default_password", "default_pass"),
        ("consumer-timeout", "consumer_timeout"),
        ("listener.tcp.default", "listeners.tcp.default"),
        ("log.consol.level", "log.console.level"),
        ("ssl_options.verfy", "ssl_options.verify"),
        ("auth_backend.1", "auth_backends.1"),
        ("auth_ldap.queries.vhost_access_query", "auth_ldap.queries.vhost_access"),
        ("auth_ldap.queries.resource", "auth_ldap.queries.resource_access"),
        ("auth_ldap.ssl", "auth_ldap.use_ssl"),
        ("auth_ldap.use_tls", "auth_ldap.use_ssl"),
        ("cluster_formation.classic.nodes.1", "cluster_formation.classic_config.nodes.1"),
        ("cluster_formation.backend", "cluster_formation.peer_discovery_backend"),
        ("disk_free_limit", "disk_free_limit.relative"),
    ] {
        let expected = format!("DIR/a.conf, line 1: {written}: unknown key: did you mean {meant}?");
        assert_eq!(error(format!("{written} = 1")), expected);
    }
}

#[test]
fn a_key_that_only_shares_its_other_words_is_not_suggested() {
    assert_has(&error("cluster_formation.zookeeper.host = 1"), "emove the line");
    assert_has(&error("auth_ldap.xyz = 1"), "unknown key. Correct it");
}

#[test]
fn a_key_pasted_in_place_of_a_file_is_not_shown() {
    for line in [
        r#"auth_oauth2.signing_keys.k = {"kty":"oct","k":"hunter2"}"#,
        "auth_oauth2.oauth_providers.a.signing_keys.k = hunter2",
        r#"definitions.local.path = {"password":"hunter2"}"#,
        "ssl_options.keyfile = MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHhunter2",
    ] {
        let message = error(line);
        assert!(message.contains("a path that exists") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn security_that_cannot_be_honoured_stops_the_start() {
    for line in [
        "credential_validator.dictionary_of_common_words = x",
        "auth_ldap.ssl_options.crl_check = peer",
        "ssl_options.signature_algorithms.1 = x",
        "prometheus.authentication.trusted_networks.1 = x",
        "default_users.ann.password_hash_of_some_kind = x",
        "definitions.import_backend = https",
    ] {
        assert_has(&error(line), "Remove the line");
    }
    assert_has(&error("default_pass = encrypted:abc"), "cannot decrypt");
}

#[test]
fn an_environment_variable_in_the_file_is_not_overlooked() {
    assert_has(&error("RABBITMQ_DEFAULT_USER=admin"), "environment variable");
}

#[test]
fn no_message_or_debug_output_shows_a_secret() {
    for text in [
        "default_pass = hunter2",
        "default_pass = \"hunter2\"",
        "default_pass = hunter2#hunter2",
        "default_pass = hunter2\ndefault_pass = hunter22",
        "default_pass = encrypted:hunter2",
        "default_pass = a$(hunter2)",
        "default_pass hunter2",
        "default_pass: hunter2=x",
        "default_pas = hunter2",
        "hunter2==",
        "heartbeat = 1 default_pass = hunter2",
        "heartbeat = $(PASSWORD)",
        "ssl_options.password = hunter2",
        "auth_ldap.dn_lookup_bind.password = hunter2",
        "anonymous_login_pass = hunter2",
        "default_users.ann.password = hunter2",
        "load_definitions = https://ann:hunter2@example.org/a.json",
        "some_plugin.token = hunter2",
    ] {
        let shown = format!("{:?}", load_with(text, &[("PASSWORD", "hunter2")]));
        assert!(!shown.contains("hunter2"), "{shown}");
    }
    assert!(
        !load_with("", &[("LEVERET_DEFAULT_PASS", "encrypted:hunter2")]).unwrap_err().contains("hunter2")
    );
}
