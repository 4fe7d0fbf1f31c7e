//! `leveret bench` over TLS.

use super::pki::{Authority, Folder};
use super::{VERIFY, start};
use crate::support::{Run, leveret};

#[test]
fn the_generator_checks_the_brokers_certificate_and_shows_its_own() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let identity = authority.issue("client");
    folder.write("client.pem", identity.chain + &identity.key);
    folder.write("stranger.pem", Authority::new("stranger").pem());
    let broker = start(&folder, &[VERIFY, "ssl_options.fail_if_no_peer_cert = true"]);
    let bench = |scheme: &str, flags: &str| {
        let url = format!("{scheme}://localhost:{}", broker.address("AMQPS").port());
        let mut command = leveret();
        command.current_dir(folder.path()).args(["bench", "--queue-type", "classic", "--url", &url]);
        Run::of(command.args(flags.split(' ')), "")
    };
    let files = "--tls-ca-cert-file ca.pem --tls-cert-file client.pem";
    for (load, verified) in [("reliable -C 3000", "3,000"), ("large -C 20", "20")] {
        let report = bench("amqps", &format!("{load} {files}")).succeeds();
        assert!(report.contains(&format!(" {verified}  deliveries checked")), "{report}");
    }
    bench("amqps", "--tls-ca-cert-file stranger.pem").fails(1, "the TLS handshake with localhost");
    bench("amqps", "--tls-ca-cert-file ca.pem").fails(1, "CertificateRequired");
    bench("amqps", "--tls-ca-cert-file server.key").fails(1, "server.key for TLS: it holds no certificate");
    bench("amqp", "reliable").fails(1, "this port speaks TLS");
    bench("amqp", files).fails(1, "need amqps:// in the URL");
}

#[test]
fn mqtt_stomp_and_amqp10_run_over_tls() {
    let folder = Folder::new(&Authority::new("root"));
    let broker =
        start(&folder, &["mqtt.listeners.ssl.1 = 127.0.0.1:0", "stomp.listeners.ssl.1 = 127.0.0.1:0"]);
    for (plain, tls, listener) in [
        ("mqtt", "mqtts", "TLS MQTT"),
        ("stomp", "stomp+tls", "TLS STOMP"),
        ("amqp10", "amqp10+tls", "AMQPS"),
    ] {
        let bench = |scheme: &str, flags: &str| {
            let url = format!("{scheme}://localhost:{}", broker.address(listener).port());
            Run::of(
                leveret().current_dir(folder.path()).args(["bench", "--url", &url]).args(flags.split(' ')),
                "",
            )
        };
        let report = bench(tls, "-C 1500 --tls-ca-cert-file ca.pem").succeeds();
        assert!(report.contains(" 1,500  deliveries checked"), "{report}");
        bench(plain, "reliable").fails(1, &format!("this port speaks TLS: use {tls}://"));
    }
}
