//! What the package and the container image need of the binary.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Stdio;

use crate::support::*;

const SAMPLE_CONFIGURATION: &str = include_str!("../../../../packaging/leveret.conf");

fn next_report(manager: &UnixDatagram) -> String {
    let mut report = [0; 64];
    manager.set_read_timeout(Some(TIMEOUT)).unwrap();
    let size = manager.recv(&mut report).unwrap();
    String::from_utf8_lossy(&report[..size]).into()
}

#[test]
fn the_service_manager_hears_of_the_start_once_it_is_done_and_of_the_stop() {
    let (mut broker, directory) = (Broker::start(), tempfile::tempdir().unwrap());
    broker.terminate();
    let path = directory.path().join("notify").display().to_string();
    let ctl = |command| {
        let output = leveret().args(["ctl", command, "--data-dir"]).arg(broker.data_directory()).output();
        output.unwrap().status.success()
    };
    for (variable, address) in [
        (path.clone(), SocketAddr::from_pathname(&path)),
        (format!("@{path}"), SocketAddr::from_abstract_name(&path)),
    ] {
        let manager = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        let mut process =
            broker.command().env("NOTIFY_SOCKET", variable).stdout(Stdio::null()).spawn().unwrap();
        assert_eq!(next_report(&manager), "READY=1");
        assert!(ctl("check_port_connectivity") && ctl("shutdown"));
        assert_eq!(next_report(&manager), "STOPPING=1");
        assert!(process.wait().unwrap().success());
    }
}

#[test]
fn a_start_that_fails_is_not_reported_as_ready() {
    let (broker, directory) = (Broker::start(), tempfile::tempdir().unwrap());
    let path = directory.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    assert!(!broker.command().env("NOTIFY_SOCKET", path).output().unwrap().status.success());
    manager.set_nonblocking(true).unwrap();
    assert!(manager.recv(&mut [0; 64]).is_err());
}

#[test]
fn every_example_in_the_sample_configuration_is_honoured() {
    let examples = SAMPLE_CONFIGURATION.lines().filter_map(|line| line.strip_prefix("# "));
    let directory = tempfile::tempdir().unwrap();
    let text =
        examples.collect::<Vec<_>>().join("\n").replace("/etc/leveret", directory.path().to_str().unwrap());
    for name in ["leveret.conf", "definitions.json", "certificate.pem", "key.pem"] {
        fs::write(directory.path().join(name), &text).unwrap();
    }
    let loaded = leveret_config::load(Some(&directory.path().join("leveret.conf")), &|_| None).unwrap();
    // Its two ways to make the first users exclude each other.
    assert_eq!(loaded.warnings, ["default_user: ignored, because the definitions to load have the users"]);
    assert!(loaded.config.amqp_tls.is_some());
}

#[test]
fn there_is_a_man_page_for_each_command() {
    let directory = tempfile::tempdir().unwrap();
    let pages = directory.path().join("man1");
    assert!(leveret().arg("man-pages").arg(&pages).status().unwrap().success());
    for (page, words) in [
        ("leveret.1", "/var/lib/leveret"),
        ("leveret-serve.1", "Where to listen for AMQP"),
        ("leveret-ctl-list_queues.1", "messages_ready"),
        ("leveret-rabbitmq-upgrade.1", "drain"),
        ("leveret-rabbitmq-plugins-enable.1", "offline"),
    ] {
        assert!(fs::read_to_string(pages.join(page)).unwrap().contains(words), "{page}");
    }
}
