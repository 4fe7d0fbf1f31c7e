//! The HTTP ports and the control socket.

use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};

use crate::support::{Broker, in_time};

/// Gives the status of the answer.
pub async fn ask_if_ready(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    as_guest: bool,
) -> io::Result<u16> {
    let login = if as_guest { "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n" } else { "" };
    let request =
        format!("GET /api/health/checks/ready-to-serve-clients HTTP/1.1\r\nHost: leveret\r\n{login}\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut line = String::new();
    in_time(BufReader::new(stream).read_line(&mut line)).await?;
    line.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// Through a link, since the path may be too long for an address.
async fn ask_as_owner(broker: &Broker) -> u16 {
    let near = tempfile::tempdir().unwrap();
    symlink(broker.data_directory(), near.path().join("data")).unwrap();
    ask_if_ready(UnixStream::connect(near.path().join("data/control.sock")).await.unwrap(), false)
        .await
        .unwrap()
}

#[tokio::test]
async fn the_control_socket_is_private_outlives_a_rival_and_a_crash_and_goes_at_a_stop() {
    let mut broker = Broker::start();
    let path = broker.data_directory().join("control.sock");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!broker.command().output().unwrap().status.success());
    assert_eq!(ask_as_owner(&broker).await, 200);

    broker.kill();
    assert!(path.exists());
    broker.start_again();
    assert_eq!(ask_as_owner(&broker).await, 200);
    assert!(broker.terminate().success());
    assert!(!path.exists());
}

#[tokio::test]
async fn a_full_port_refuses_at_once_and_keeps_out_neither_its_clients_nor_the_owner() {
    let broker = Broker::start();
    let (address, mut inside) = (broker.address("HTTP"), Vec::new());
    for _ in 0..512 {
        inside.push(TcpStream::connect(address).await.unwrap());
    }
    let mut refused = TcpStream::connect(address).await.unwrap();
    assert_eq!(in_time(refused.read(&mut [0])).await.unwrap(), 0);
    broker.wait_for_log("too many HTTP connections");
    assert_eq!(ask_as_owner(&broker).await, 200);
    assert_eq!(ask_if_ready(inside.pop().unwrap(), true).await.unwrap(), 200);
}

#[test]
fn metrics_keep_to_the_host_of_the_api() {
    let broker = Broker::configured(&["prometheus.tcp.port = 0"]);
    assert!(broker.address("metrics").ip().is_loopback());
}

#[test]
fn the_log_can_be_json() {
    let mut broker = Broker::configured(&["log.console.formatter = json", "no.such.key = \"1\""]);
    assert!(broker.terminate().success());
    broker.wait_for_log("\"stopped\"");
    for line in broker.log().lines() {
        let event: serde_json::Value = serde_json::from_str(line).unwrap();
        assert!(["timestamp", "level", "message"].iter().all(|field| event[field].is_string()), "{line}");
    }
}
