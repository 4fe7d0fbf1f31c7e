//! Certificate files: bad ones, odd ones, and ones that change.

use rustix::process::{Signal, kill_process};

use super::pki::{Authority, Folder, Identity};
use super::{VERIFY, log_in, start};

#[tokio::test]
async fn new_files_are_taken_up_and_bad_ones_are_not() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let folder = Folder::new(&old);
    let broker = start(&folder, &[VERIFY]);
    let (old_client, new_client) = (old.issue("ann"), new.issue("ann"));

    folder.write("server.pem", "oops");
    assert!(broker.wait_for_log("not reloaded").contains("server.pem"));
    let earlier = log_in(&broker, &old.client(Some(&old_client)), "").await.unwrap();

    folder.write("ca.pem", new.pem());
    folder.install(&new.issue("server"));
    broker.wait_for_log("certificates reloaded");
    assert!(log_in(&broker, &new.client(Some(&new_client)), "").await.is_ok());
    assert!(log_in(&broker, &new.client(Some(&old_client)), "").await.is_err());
    earlier.declare("q", &[]).await;
}

#[tokio::test]
async fn intermediates_come_from_the_authorities_and_files_may_come_from_windows() {
    let root = Authority::new("root");
    let (folder, intermediate) = (Folder::new(&root), root.intermediate());
    let from_windows = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let Identity { chain, key } = intermediate.issue("server");
    folder.install(&Identity { chain: from_windows(chain), key: from_windows(key) });
    folder.write("ca.pem", from_windows(root.pem() + &intermediate.pem()));
    assert!(log_in(&start(&folder, &[]), &root.client(None), "").await.is_ok());
}

#[test]
fn a_bad_file_stops_the_start_and_is_named_with_the_cause() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let mut broker = start(&folder, &[]);
    assert!(broker.terminate().success());
    let (own, other) = (authority.issue("server"), authority.issue("other"));
    for (name, contents, cause) in [
        ("server.key", own.key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY"), "the key is encrypted"),
        ("server.key", other.key, "does not belong to the first certificate"),
        ("server.key", own.chain.clone(), "no private key"),
        ("server.key", own.key[..100].into(), "cut short"),
        ("server.pem", String::new(), "no certificate"),
        ("ca.pem", "x".repeat(5 << 20), "larger than 4 MiB"),
    ] {
        folder.install(&own);
        folder.write(name, contents);
        let output = broker.command().output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && message.contains(name) && message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn sighup_reloads_the_certificates_and_keeps_the_connections() {
    let authority = Authority::new("root");
    let folder = Folder::new(&authority);
    let broker = start(&folder, &[]);
    let client = log_in(&broker, &authority.client(None), "").await.unwrap();
    kill_process(broker.pid(), Signal::HUP).unwrap();
    broker.wait_for_log("certificates reloaded");
    client.declare("q", &[]).await;
}

#[tokio::test]
async fn a_chain_ends_at_a_root_if_the_file_has_one() {
    let (root, other_root) = (Authority::new("root"), Authority::new("other"));
    let (folder, intermediate) = (Folder::new(&root), root.intermediate());
    let caller = root.client(Some(&intermediate.issue("ann")));
    for (roots, depth, is_admitted) in [
        (root.pem(), 1, true),
        (root.pem(), 0, false),
        (other_root.pem(), 1, false),
        (String::new(), 0, true),
    ] {
        folder.write("ca.pem", roots + &intermediate.pem());
        let broker = start(&folder, &[VERIFY, &format!("ssl_options.depth = {depth}")]);
        assert_eq!(log_in(&broker, &caller, "").await.is_ok(), is_admitted);
    }
}

#[test]
fn an_encrypted_key_serves_every_listener_with_its_password() {
    let folder = Folder::new(&Authority::new("root"));
    folder.write("server.pem", include_str!("../../../../tls/tests/keys/certificate.pem"));
    folder.write("server.key", include_str!("../../../../tls/tests/keys/pkcs8-aes256.pem"));
    let https = folder.settings("management.ssl") + "management.ssl.ip = 127.0.0.1\nmanagement.ssl.port = 0";
    let passwords = ["ssl_options.password = open-sesame", "management.ssl.password = open-sesame"];
    let mut broker = start(&folder, &[&https, &passwords.join("\n")]);
    assert_ne!(broker.address("AMQPS"), broker.address("HTTPS"));
    assert!(broker.terminate().success());
}
