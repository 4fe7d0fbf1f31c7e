//! Just enough of MQTT and STOMP to test the listeners. The conformance suites have real clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use tungstenite::{ClientRequestBuilder, HandshakeError, WebSocket};

use super::TIMEOUT;

pub const EVERY_LISTENER: &str = "mqtt.listeners.tcp.1 = 127.0.0.1:0\nstomp.listeners.tcp.1 = 127.0.0.1:0\n\
    web_mqtt.tcp.listener = 127.0.0.1:0\nweb_stomp.tcp.listener = 127.0.0.1:0\nweb_amqp.tcp.listener = 127.0.0.1:0";

fn dial(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

/// The error is the status of a refusal.
pub fn upgrade(
    address: SocketAddr,
    path: &str,
    subprotocol: &str,
    origin: Option<&str>,
) -> Result<WebSocket<TcpStream>, u16> {
    let request = ClientRequestBuilder::new(format!("ws://{address}{path}").parse().unwrap());
    let request = origin.into_iter().fold(request, |request, origin| request.with_header("origin", origin));
    match tungstenite::client(request.with_sub_protocol(subprotocol), dial(address)) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => Err(response.status().as_u16()),
        Err(other) => panic!("{other}"),
    }
}

pub fn mqtt_packet(first_byte: u8, parts: &[&[u8]]) -> Vec<u8> {
    let (rest, mut packet) = (parts.concat(), vec![first_byte]);
    let mut length = rest.len();
    while length > 127 {
        packet.push(length as u8 | 128);
        length >>= 7;
    }
    [packet, vec![length as u8], rest].concat()
}

/// Of version 3.1.1, without a login, for a session that outlasts its connection.
pub fn mqtt_connect(client_id: &str, keep_alive_seconds: u8) -> Vec<u8> {
    mqtt_packet(
        0x10,
        &[b"\0\x04MQTT\x04\0\0", &[keep_alive_seconds, 0, client_id.len() as u8], client_id.as_bytes()],
    )
}

pub struct RawClient(pub BufReader<TcpStream>);

impl RawClient {
    pub fn open(address: SocketAddr) -> Self {
        Self(BufReader::new(dial(address)))
    }

    /// Each of the `headers` ends with a newline.
    pub fn stomp(address: SocketAddr, headers: &str) -> Self {
        let mut client = Self::open(address);
        client.send(format!("CONNECT\naccept-version:1.2\n{headers}\n\0"));
        client.expect_frame("CONNECTED");
        client
    }

    pub fn mqtt(address: SocketAddr, client_id: &str, keep_alive_seconds: u8) -> Self {
        let mut client = Self::open(address);
        client.send(mqtt_connect(client_id, keep_alive_seconds));
        client.expect_bytes(b"\x20\x02\0\0");
        client
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Returns the next STOMP frame, with the heartbeats before it.
    #[track_caller]
    pub fn expect_frame(&mut self, command: &str) -> String {
        let mut frame = Vec::new();
        self.0.read_until(0, &mut frame).unwrap();
        let frame = String::from_utf8(frame).unwrap();
        assert_eq!(frame.trim_start().lines().next(), Some(command), "{frame}");
        frame
    }

    #[track_caller]
    pub fn expect_bytes(&mut self, expected: &[u8]) {
        let mut bytes = vec![0; expected.len()];
        self.0.read_exact(&mut bytes).unwrap();
        assert_eq!(bytes, expected);
    }

    /// All that comes until the broker closes the socket.
    pub fn rest(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes).unwrap();
        bytes
    }
}
