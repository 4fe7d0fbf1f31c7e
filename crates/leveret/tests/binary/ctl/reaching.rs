//! How a command finds the broker, and where it will not go.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use super::*;

#[test]
fn the_owner_needs_no_password_after_guest_is_deleted() {
    let broker = Broker::start();
    broker.says("delete_user guest");
    over_http(&broker.http_url(), "list_users").fails(77, "password");
    assert_eq!(broker.says("list_vhosts"), "/\n");
}

#[test]
fn the_socket_is_found_from_the_configuration_file_also_in_a_long_path() {
    let (broker, directory) = (Broker::start(), tempfile::tempdir().unwrap());
    let (link, file) = (directory.path().join("long".repeat(40)), directory.path().join("leveret.conf"));
    std::os::unix::fs::symlink(broker.data_directory(), &link).unwrap();
    std::fs::write(&file, format!("data_dir = {}", link.display())).unwrap();
    Run::of(ctl("ping --config").arg(file), "").succeeds();
}

#[test]
fn a_missing_broker_is_explained() {
    let mut broker = Broker::start();
    broker.kill();
    broker.ctl("status").fails(69, "LEVERET_URL");
    broker.ctl("await_startup -t 1").fails(75, "control.sock");
    broker.says("stop --idempotent");
}

#[test]
fn a_command_for_another_node_is_not_carried_out_here() {
    let broker = Broker::start();
    broker.ctl("-n rabbit@no-such-mq delete_vhost /").fails(64, "no-such-mq");
    assert_eq!(broker.says("-n rabbit@localhost list_vhosts"), "/\n");
}

#[test]
fn the_password_goes_neither_to_a_proxy_nor_after_a_redirect() {
    let [server, stranger] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://a:b@{}", server.local_addr().unwrap());
    let elsewhere = format!("http://{}", stranger.local_addr().unwrap());
    let redirect = format!("HTTP/1.1 307 Go\r\nLocation: {elsewhere}/\r\nContent-Length: 0\r\n\r\n");
    std::thread::spawn(move || {
        let (mut socket, _) = server.accept().unwrap();
        BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
        socket.write_all(redirect.as_bytes()).unwrap();
    });
    let proxies = ["ALL_PROXY", "HTTP_PROXY", "http_proxy"].map(|name| (name, &elsewhere));
    Run::of(ctl("ping").env("LEVERET_URL", url).envs(proxies), "").fails(69, "redirect");
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.accept().is_err());
}
