//! The stream protocol on the event loop, and the address that its clients are told to dial.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use leveret_model::{Event, Heartbeats, Outbound, Time, TlsDetails};
use leveret_stream::{Connection, Endpoint, FrameSink, Settings, frame};

use super::{ClientProtocol, Decoded, Scratch, symmetric_heartbeats};

/// What the configuration says of one kind of listener.
#[derive(Debug)]
pub(crate) struct Advertised {
    pub host: Option<String>,
    pub port: Option<u16>,
    /// The machine's name, for a listener with TLS.
    pub certified_host: Option<String>,
}

impl Advertised {
    /// Clients dial this for each publisher and consumer. RabbitMQ's default is the machine's name, which they often
    /// cannot resolve, so Leveret's is what this client has reached. TLS needs a name that the certificate has.
    fn endpoint(&self, local: SocketAddr, server_name: Option<&str>) -> Endpoint {
        let ip = local.ip().to_canonical();
        let is_localhost = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)].contains(&ip);
        let name = self.host.as_deref().or(server_name).or(is_localhost.then_some("localhost"));
        let host = name.or(self.certified_host.as_deref()).map_or_else(|| ip.to_string(), String::from);
        Endpoint { host, port: self.port.unwrap_or(local.port()) }
    }
}

#[derive(Debug)]
pub(super) struct Stream {
    connection: Connection,
    advertised: Arc<Advertised>,
    local: SocketAddr,
}

impl Stream {
    pub fn new(settings: &Arc<Settings>, advertised: &Arc<Advertised>, local: SocketAddr) -> Self {
        let connection = Connection::new(Arc::clone(settings), advertised.endpoint(local, None));
        Self { connection, advertised: Arc::clone(advertised), local }
    }
}

struct Sink<'a>(&'a mut Outbound);

impl FrameSink for Sink<'_> {
    fn frames(&mut self) -> &mut Vec<u8> {
        self.0.frames()
    }

    fn share(&mut self, bytes: Bytes) {
        self.0.share(bytes);
    }
}

impl ClientProtocol for Stream {
    fn set_tls(&mut self, details: TlsDetails, server_name: Option<&str>) {
        self.connection.set_tls(details, self.advertised.endpoint(self.local, server_name));
    }

    fn decode<'a>(&mut self, bytes: &'a [u8], _: &'a mut Scratch, now: Time) -> Decoded<'a> {
        let (used_bytes, inputs) = self.connection.decode(bytes, now);
        Decoded::Inputs { used_bytes, inputs }
    }

    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize> {
        frame::announced_size(unused)
    }

    /// One confirm of the engine's can stand for thousands of publishing ids.
    fn encode(&mut self, events: &[Event], event_bytes: usize, _: Time, out: &mut Outbound) -> usize {
        self.connection.encode(events, &mut Sink(out));
        out.len().saturating_sub(event_bytes)
    }

    fn heartbeats(&self) -> Heartbeats {
        symmetric_heartbeats(self.connection.negotiated().heartbeat_seconds)
    }

    fn heartbeat_frame(&self) -> Bytes {
        Bytes::from_static(frame::HEARTBEAT)
    }

    fn held_bytes(&self) -> usize {
        self.connection.held_bytes()
    }

    fn is_closed_by_client(&self) -> bool {
        self.connection.is_closed_by_client()
    }

    fn wants_close(&self) -> bool {
        self.connection.wants_close()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialled(advertised: &Advertised, local: &str, server_name: Option<&str>) -> String {
        let Endpoint { host, port } = advertised.endpoint(local.parse().unwrap(), server_name);
        format!("{host} {port}")
    }

    #[test]
    fn a_client_is_sent_to_what_it_has_reached_unless_the_configuration_says_otherwise() {
        let plain = Advertised { host: None, port: None, certified_host: None };
        assert_eq!(dialled(&plain, "[::ffff:10.0.0.7]:5552", None), "10.0.0.7 5552");
        assert_eq!(dialled(&plain, "[::1]:1", None), "localhost 1");
        assert_eq!(dialled(&plain, "127.0.0.2:1", None), "127.0.0.2 1");

        let secure = Advertised { certified_host: Some("machine".into()), ..plain };
        assert_eq!(dialled(&secure, "10.0.0.7:5551", Some("mq.example")), "mq.example 5551");
        assert_eq!(dialled(&secure, "10.0.0.7:5551", None), "machine 5551");

        let given = Advertised { host: Some("given".into()), port: Some(9), ..secure };
        assert_eq!(dialled(&given, "127.0.0.1:5551", Some("mq.example")), "given 9");
    }
}
