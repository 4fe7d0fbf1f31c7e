//! Revocation lists, from a directory and over HTTP.

use std::sync::{Arc, Mutex};

use rcgen::{CrlDistributionPoint, CrlIssuingDistributionPoint, date_time_ymd};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::pki::{Authority, Folder, Identity};
use super::{VERIFY, log_in, start};
use crate::support::{Broker, wait_until};

const CURRENT: i32 = 2200;
const EXPIRED: i32 = 2021;

fn checking(folder: &Folder, check: &str) -> Broker {
    let path = format!("ssl_options.crl_sources.1.path = {}", folder.path().display());
    let check = format!("ssl_options.crl_check = {check}");
    start(folder, &[VERIFY, &check, "ssl_options.crl_sources.1 = dir", &path])
}

async fn admits(broker: &Broker, root: &Authority, client: &Identity) -> bool {
    log_in(broker, &root.client(Some(client)), "").await.is_ok()
}

#[tokio::test]
async fn a_revocation_takes_effect_whatever_other_files_are_damaged() {
    let root = Authority::new("root");
    let (folder, ann, bob) = (Folder::new(&root), root.issue("ann"), root.issue("bob"));
    folder.write("root.crl", root.revoke(&["bob"], 1, CURRENT).pem().unwrap());
    let broker = checking(&folder, "true");
    assert!(admits(&broker, &root, &ann).await);
    assert!(!admits(&broker, &root, &bob).await);
    broker.wait_for_log("certificate is revoked");

    folder.write("server.key", "oops");
    folder.write("root.crl", "");
    broker.wait_for_log("revocation list not reloaded");
    assert!(admits(&broker, &root, &ann).await && !admits(&broker, &root, &bob).await);

    folder.write("z-newer.crl", root.revoke(&["ann"], 2, CURRENT).der());
    wait_until_admitted(&broker, &root, &bob).await;
    assert!(!admits(&broker, &root, &ann).await);
}

#[tokio::test]
async fn a_list_that_is_removed_or_rolled_back_stays_in_force() {
    let root = Authority::new("root");
    let (folder, bob) = (Folder::new(&root), root.issue("bob"));
    folder.write("root.crl", root.revoke(&["bob"], 2, CURRENT).der());
    let broker = checking(&folder, "best_effort");
    let await_reloads = |count| {
        wait_until("the lists are reloaded", || {
            broker.log().matches("revocation lists reloaded").count() >= count
        });
    };
    std::fs::remove_file(folder.path().join("root.crl")).unwrap();
    await_reloads(1);
    assert!(broker.wait_for_log("revocation list removed").contains("root.crl"));
    assert!(!admits(&broker, &root, &bob).await);

    folder.write("root.crl", root.revoke(&[], 1, CURRENT).der());
    await_reloads(2);
    assert!(!admits(&broker, &root, &bob).await);
    broker.says("drain");
    broker.says("revive");
    wait_until("it listens again", || broker.log().matches("listening for AMQPS").count() == 2);
    assert!(admits(&broker, &root, &root.issue("ann")).await);
    assert!(!admits(&broker, &root, &bob).await);

    folder.write("root.crl", root.revoke(&[], 3, CURRENT).der());
    wait_until_admitted(&broker, &root, &bob).await;
}

#[tokio::test]
async fn neither_a_list_with_a_wrong_date_nor_a_partial_one_hides_a_revocation() {
    let root = Authority::new("root");
    let early = root.revoke_with(&[], |list| list.this_update = date_time_ymd(2150, 1, 1));
    let partial = root.revoke_with(&[], |list| {
        let distribution_point = CrlDistributionPoint { uris: vec!["http://part.invalid".into()] };
        list.issuing_distribution_point =
            Some(CrlIssuingDistributionPoint { distribution_point, scope: None });
        (list.this_update, list.crl_number) = (date_time_ymd(2021, 1, 1), 3.into());
    });
    for other in [early, partial] {
        let folder = Folder::new(&root);
        folder.write("other.crl", other.der());
        folder.write("root.crl", root.revoke(&["bob"], 2, CURRENT).der());
        let broker = checking(&folder, "true");
        assert!(admits(&broker, &root, &root.issue("ann")).await);
        assert!(!admits(&broker, &root, &root.issue("bob")).await);
    }
}

#[tokio::test]
async fn each_key_of_a_renewed_authority_has_its_own_list() {
    let (old, new) = (Authority::new("root"), Authority::new("root"));
    let folder = Folder::new(&old);
    folder.write("ca.pem", old.pem() + &new.pem());
    folder.write("old.crl", old.revoke(&["bob"], 1, CURRENT).der());
    folder.write("new.crl", new.revoke(&["ann"], 2, CURRENT).der());
    for check in ["true", "peer", "best_effort"] {
        let broker = checking(&folder, check);
        assert!(
            admits(&broker, &old, &old.issue("ann")).await && admits(&broker, &old, &new.issue("bob")).await
        );
        assert!(
            !admits(&broker, &old, &old.issue("bob")).await
                && !admits(&broker, &old, &new.issue("ann")).await
        );
    }
}

#[test]
fn the_check_of_expiration_sees_the_lists_and_the_certificate_in_use() {
    let root = Authority::new("root");
    let folder = Folder::new(&root);
    folder.install(&root.issue_until("first", 2100));
    folder.write("expired.crl", root.revoke(&[], 1, EXPIRED).der());
    let broker = checking(&folder, "true");
    broker.ctl("check_certificate_expiration").fails(69, "expired.crl has expired");
    assert_eq!(broker.api().get("attention")[0]["kind"], "revocation_list_expired");
    folder.write("current.crl", root.revoke(&[], 2, CURRENT).der());
    broker.wait_for_log("revocation lists reloaded");
    broker.says("check_certificate_expiration");

    folder.write("server.pem", root.issue("second").chain);
    broker.wait_for_log("TLS certificates not reloaded");
    broker.ctl("check_certificate_expiration --within 200 --unit years").fails(69, "CN=first");
    let listed = broker.says("certificates");
    assert!(listed.contains("CN=first") && !listed.contains("CN=second"), "{listed}");
}

async fn wait_until_admitted(broker: &Broker, root: &Authority, client: &Identity) {
    crate::support::in_time(async {
        while !admits(broker, root, client).await {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_list_that_is_missing_expired_or_forged_refuses_the_client() {
    let (root, other, forger) = (Authority::new("root"), Authority::new("other"), Authority::new("root"));
    let (folder, ann) = (Folder::new(&root), root.issue("ann"));
    for (list, check, is_admitted) in [
        (other.revoke(&[], 1, CURRENT), "peer", false),
        (other.revoke(&[], 1, CURRENT), "best_effort", true),
        (root.revoke(&[], 1, EXPIRED), "true", false),
        (root.revoke(&[], 1, EXPIRED), "best_effort", true),
        (root.revoke(&["ann"], 1, EXPIRED), "best_effort", false),
        (forger.revoke(&[], 1, CURRENT), "true", false),
    ] {
        folder.write("a.crl", list.der());
        assert_eq!(admits(&checking(&folder, check), &root, &ann).await, is_admitted, "{check}");
    }
}

#[tokio::test]
async fn only_a_check_of_the_whole_chain_sees_a_revoked_intermediate() {
    let root = Authority::new("root");
    let (folder, intermediate) = (Folder::new(&root), root.intermediate());
    folder.write("ca.pem", root.pem() + &intermediate.pem());
    folder.write("root.crl", root.revoke(&["intermediate"], 1, CURRENT).der());
    folder.write("1a2b3c4d.r0", intermediate.revoke(&[], 1, CURRENT).pem().unwrap());
    let ann = intermediate.issue("ann");
    assert!(admits(&checking(&folder, "peer"), &root, &ann).await);
    assert!(!admits(&checking(&folder, "true"), &root, &ann).await);
}

#[test]
fn a_directory_without_a_usable_list_stops_the_start() {
    let root = Authority::new("root");
    let (folder, list) = (Folder::new(&root), root.revoke(&[], 1, CURRENT));
    folder.write("root.crl", list.der());
    let mut broker = checking(&folder, "true");
    assert!(broker.terminate().success());
    // The identifier of ECDSA with SHA-384, whose last byte then says SHA-224.
    let (algorithm, mut weak) = ([0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 3], list.der().to_vec());
    while let Some(at) = weak.windows(algorithm.len()).position(|it| it == algorithm) {
        weak[at + algorithm.len() - 1] = 1;
    }
    for (contents, cause) in
        [(&list.der()[..50], "a whole revocation list"), (b"", "no revocation list"), (&weak, "algorithm")]
    {
        folder.write("root.crl", contents);
        let output = broker.command().output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && message.contains(cause), "{message}");
    }
}

/// Answers each request with `list`, and keeps its first line.
fn publish(listener: TcpListener, list: Vec<u8>) -> Arc<Mutex<Vec<String>>> {
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let seen = Arc::clone(&requests);
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(socket.read_u8().await.unwrap());
            }
            seen.lock().unwrap().extend(String::from_utf8(request).unwrap().lines().next().map(String::from));
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", list.len());
            socket.write_all(&[head.as_bytes(), &list].concat()).await.unwrap();
        }
    });
    requests
}

#[tokio::test]
async fn lists_are_fetched_for_trusted_certificates_only_and_nobody_is_admitted_before() {
    let (root, stranger) = (Authority::new("root"), Authority::new("root"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    let [ann, bob] = ["ann", "bob"].map(|name| root.issue_listed_at(name, &format!("{site}/root.crl")));
    let requests = publish(listener, root.revoke(&["bob"], 1, CURRENT).der().to_vec());
    let folder = Folder::new(&root);
    let broker =
        start(&folder, &[VERIFY, "ssl_options.crl_check = best_effort", "ssl_options.crl_sources.1 = http"]);

    assert!(!admits(&broker, &root, &stranger.issue_listed_at("eve", &format!("{site}/a-stranger"))).await);
    assert!(!admits(&broker, &root, &bob).await);
    wait_until_admitted(&broker, &root, &ann).await;
    assert!(!admits(&broker, &root, &bob).await);
    assert_eq!(*requests.lock().unwrap(), ["GET /root.crl HTTP/1.1"]);
}
