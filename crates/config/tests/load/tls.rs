use leveret_config::{ClientCertificates, Tls, TlsVersion};

use crate::{address, assert_has, config, error, loaded};

const LISTENER: &str = "listeners.ssl.default = 5671\nssl_options.certfile = $(DIR)/some.pem\n";
const VERIFY: &str = "ssl_options.verify = verify_peer\nssl_options.cacertfile = $(DIR)/some.pem\n";

fn tls(more: &str) -> Tls {
    loaded(format!("{LISTENER}{more}")).config.amqp_tls.unwrap().tls
}

#[test]
fn a_tls_listener_serves_beside_the_plain_one() {
    let config = config(LISTENER);
    assert_eq!(config.amqp_listeners, [address("[::]:5672")]);
    let listeners = config.amqp_tls.unwrap();
    assert_eq!(listeners.addresses, [address("[::]:5671")]);
    assert_eq!(listeners.tls.key_file, listeners.tls.certificate_file);
    assert_eq!(listeners.tls.versions, [TlsVersion::Tls13, TlsVersion::Tls12]);
    assert_eq!(listeners.tls.client_certificates, ClientCertificates::NotRequested);
}

#[test]
fn verifying_peers_requires_a_certificate_unless_told_otherwise() {
    assert_eq!(tls(VERIFY).client_certificates, ClientCertificates::Required);
    let lenient = tls(&format!("{VERIFY}ssl_options.fail_if_no_peer_cert = false"));
    assert_eq!(lenient.client_certificates, ClientCertificates::Optional);
}

#[test]
fn versions_and_ciphers_narrow_each_other() {
    assert_eq!(
        tls("ssl_options.versions.1 = tlsv1.1\nssl_options.versions.2 = TLSv1.2").versions,
        [TlsVersion::Tls12]
    );
    let narrowed = tls("ssl_options.ciphers.1 = RC4-MD5\nssl_options.ciphers.2 = TLS_AES_256_GCM_SHA384");
    assert_eq!((narrowed.versions, narrowed.cipher_suites), (vec![TlsVersion::Tls13], vec![0x1302]));
}

#[test]
fn a_listener_that_cannot_be_as_the_file_says_is_refused() {
    assert_has(
        &error("listeners.ssl.a = 1"),
        "line 1: listeners.ssl.a: this TLS listener needs ssl_options.certfile",
    );
    assert_has(&error("management.listener.ssl = true"), "needs management.listener.ssl_opts.certfile");
    for (more, cause) in [
        ("ssl_options.verify = verify_peer", "needs ssl_options.cacertfile"),
        ("ssl_options.fail_if_no_peer_cert = true", "needs ssl_options.verify"),
        ("ssl_options.versions.1 = tlsv1.1", "line 3: ssl_options.versions.1: Leveret has no TLS below 1.2"),
        ("ssl_options.ciphers.1 = RC4-MD5", "no listed cipher"),
        ("ssl_options.crl_check = peer", "needs ssl_options.crl_sources"),
        ("ssl_options.crl_sources.1 = http", "needs ssl_options.crl_check"),
        ("ssl_options.crl_check = true\nssl_options.crl_sources.1 = http", "needs ssl_options.verify"),
        ("ssl_options.crl_check = true\nssl_options.crl_sources.1 = dir", "`dir` with a `.path`"),
    ] {
        assert_has(&error(format!("{LISTENER}{more}")), cause);
    }
}

#[test]
fn https_replaces_plain_http_unless_both_are_asked_for() {
    let https = "management.ssl.certfile = $(DIR)/some.pem\n";
    let alone = config(https);
    assert_eq!((alone.http_listener, alone.http_tls.unwrap().addresses), (None, vec![address("[::]:15671")]));
    assert_eq!(config(format!("{https}management.tcp.port = 80")).http_listener, Some(address("[::]:80")));
}

#[test]
fn the_older_management_listener_can_be_the_https_one() {
    let config = config(
        "management.listener.ssl = true\nmanagement.listener.port = 443\n\
        management.listener.ssl_opts.certfile = $(DIR)/some.pem",
    );
    assert_eq!((config.http_listener, config.http_tls.unwrap().addresses), (None, vec![address("[::]:443")]));
}

#[test]
fn external_login_without_client_certificates_gives_a_warning() {
    let external = "auth_mechanisms.1 = EXTERNAL\n";
    assert_has(&loaded(format!("{LISTENER}{external}")).warnings[0], "verify_peer");
    assert!(loaded(format!("{LISTENER}{VERIFY}{external}")).warnings.is_empty());
}

#[test]
fn metrics_over_tls_replace_the_plain_ones() {
    let config = config("prometheus.ssl.certfile = $(DIR)/some.pem");
    assert_eq!(config.prometheus_listener, None);
    assert_eq!(config.prometheus_tls.unwrap().addresses, [address("[::]:15691")]);
    assert_has(&error("prometheus.ssl.port = 1"), "needs prometheus.ssl.certfile");
}
