//! The PROXY protocol: sockets that have been accepted, and wait for the header that names their client.
//!
//! The header is read before TLS, and before the engine or the gateway hears of the connection. So everything
//! after this module knows only the client's address. A header stays in the kernel's buffer until it is whole.

mod trust;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;

use leveret_model::Time;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use proxy_header::{ParseConfig, Protocol, ProxyHeader};
use tracing::warn;

use self::trust::Claim;
pub(super) use self::trust::Proxies;

const TIMEOUT_MS: u64 = 3000;
/// Version 2 allows 64 KiB. Balancers send less than 1 KiB, with all their extensions.
const MAX_HEADER_BYTES: usize = 4096;
const MAX_WAITING: usize = 4096;
/// The tokens of connections are below this one, and those of the listeners and the waker far above.
const FIRST_TOKEN: usize = usize::MAX / 4 * 3;
const COMPLAINT_INTERVAL_MS: u64 = 1000;
/// How a version 2 header with the command `LOCAL` begins.
const LOCAL: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20";

#[derive(Debug)]
pub(super) struct Accepted {
    pub socket: TcpStream,
    /// That of its listener.
    pub protocol: crate::Protocol,
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

#[derive(Debug, Default)]
pub(super) struct ProxyHeaders {
    /// With their deadlines. Tokens rise, so the first is the oldest.
    waiting: BTreeMap<Token, (Accepted, Time)>,
    accepted: usize,
    readable: Vec<Token>,
    next_complaint: Time,
}

impl ProxyHeaders {
    /// Waits for the socket's header, or closes it if it does not come from a trusted proxy.
    pub fn expect(
        &mut self,
        mut accepted: Accepted,
        proxies: &Proxies,
        registry: &Registry,
        now: Time,
    ) -> io::Result<()> {
        if !proxies.trusts(accepted.peer.ip()) {
            self.refuse(accepted, "its address is not in proxy_protocol.trusted_proxies", now);
            return Ok(());
        }
        let token = Token(FIRST_TOKEN + self.accepted);
        registry.register(&mut accepted.socket, token, Interest::READABLE)?;
        self.accepted += 1;
        self.waiting.insert(token, (accepted, now.plus_ms(TIMEOUT_MS)));
        // The header has usually arrived with the connection.
        self.readable.push(token);
        Ok(())
    }

    pub fn note(&mut self, token: Token) {
        if token.0 >= FIRST_TOKEN && self.waiting.contains_key(&token) {
            self.readable.push(token);
        }
    }

    pub fn wake_at(&self) -> Option<Time> {
        let (_, (_, deadline)) = self.waiting.first_key_value()?;
        Some(if self.readable.is_empty() { *deadline } else { Time::default() })
    }

    /// Returns the sockets whose headers have come, with their clients' addresses, and closes those that are late.
    pub fn read(&mut self, proxies: &Proxies, registry: &Registry, now: Time) -> Vec<Accepted> {
        let mut done = Vec::new();
        while let Some(token) = self.readable.pop() {
            let Some((mut accepted, deadline)) = self.waiting.remove(&token) else { continue };
            match take_header(&mut accepted.socket) {
                Ok(None) => drop(self.waiting.insert(token, (accepted, deadline))),
                Ok(Some(claim)) if registry.deregister(&mut accepted.socket).is_ok() => {
                    (accepted.peer, accepted.local) = proxies.ends(claim, accepted.peer, accepted.local);
                    done.push(accepted);
                }
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    self.refuse(accepted, &error.to_string(), now);
                }
                // A balancer's health check connects and hangs up, which is not worth a line in the log.
                Ok(Some(_)) | Err(_) => {}
            }
        }
        while let Some((_, (_, deadline))) = self.waiting.first_key_value() {
            let cause = if *deadline <= now {
                "no whole PROXY header came within 3 s"
            } else if self.waiting.len() > MAX_WAITING {
                "too many connections wait for their PROXY header"
            } else {
                break;
            };
            let (_, (accepted, _)) = self.waiting.pop_first().expect("there is a first");
            self.refuse(accepted, cause, now);
        }
        done
    }

    fn refuse(&mut self, Accepted { peer, local, .. }: Accepted, cause: &str, now: Time) {
        if self.next_complaint <= now {
            self.next_complaint = now.plus_ms(COMPLAINT_INTERVAL_MS);
            let (peer, port) = (peer.ip().to_canonical(), local.port());
            warn!(%peer, port, cause, "closed a connection to a listener with proxy_protocol");
        }
    }
}

/// Reads the header and no byte more, or nothing if the header is not whole yet.
fn take_header(socket: &mut TcpStream) -> io::Result<Option<Claim>> {
    let mut buffer = [0; MAX_HEADER_BYTES];
    let count = match socket.peek(&mut buffer) {
        Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
        count => count?,
    };
    let parsed = parse(&buffer[..count]).map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))?;
    parsed.map(|(claim, bytes)| socket.read_exact(&mut buffer[..bytes]).map(|()| claim)).transpose()
}

/// The header's claim and its size, or `None` if `bytes` is only its start.
fn parse(bytes: &[u8]) -> Result<Option<(Claim, usize)>, &'static str> {
    let config = ParseConfig { include_tlvs: false, allow_v1: true, allow_v2: true };
    let (header, size) = match ProxyHeader::parse(bytes, config) {
        Ok(parsed) => parsed,
        Err(proxy_header::Error::BufferTooShort) if bytes.len() < MAX_HEADER_BYTES => return Ok(None),
        Err(proxy_header::Error::BufferTooShort) => return Err("its PROXY header is larger than 4 KiB"),
        Err(_) => return Err("it does not begin with a valid PROXY header"),
    };
    let claim = match header.proxied_address() {
        Some(ends) if ends.protocol == Protocol::Stream => {
            Claim::Client { source: ends.source, destination: ends.destination }
        }
        None if bytes.starts_with(LOCAL) => Claim::Local,
        _ => Claim::Unknown,
    };
    Ok(Some((claim, size)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_2(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
        [&LOCAL[..12], &[command, family], &(rest.len() as u16).to_be_bytes(), rest].concat()
    }

    fn headers() -> [(Vec<u8>, Claim); 7] {
        let client = |source: &str, destination: &str| Claim::Client {
            source: source.parse().unwrap(),
            destination: destination.parse().unwrap(),
        };
        let ends = [192, 0, 2, 1, 192, 0, 2, 2, 0, 80, 0, 81];
        let with_extension = [&ends[..], &[0xea, 0, 2, 1, 1]].concat();
        [
            (b"PROXY TCP4 192.0.2.1 192.0.2.2 80 81\r\n".into(), client("192.0.2.1:80", "192.0.2.2:81")),
            (b"PROXY TCP6 2001:db8::1 ::2 80 81\r\n".into(), client("[2001:db8::1]:80", "[::2]:81")),
            (b"PROXY UNKNOWN\r\n".into(), Claim::Unknown),
            (version_2(0x21, 0x11, &with_extension), client("192.0.2.1:80", "192.0.2.2:81")),
            (version_2(0x20, 0x11, &ends), Claim::Local),
            (version_2(0x21, 0x00, &[]), Claim::Unknown),
            (version_2(0x21, 0x31, &[0; 216]), Claim::Unknown),
        ]
    }

    #[test]
    fn a_header_is_awaited_until_it_is_whole_and_ends_where_the_protocol_begins() {
        for (header, claim) in headers() {
            (1..header.len()).for_each(|end| assert_eq!(parse(&header[..end]), Ok(None)));
            assert_eq!(parse(&[&header[..], b"AMQP"].concat()), Ok(Some((claim, header.len()))));
        }
    }

    #[test]
    fn a_damaged_header_never_claims_more_bytes_than_it_has() {
        for (header, _) in headers() {
            for (at, byte) in (0..header.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let mut damaged = header.clone();
                damaged[at] = byte;
                assert!(parse(&damaged).ok().flatten().is_none_or(|(_, size)| size <= damaged.len()));
            }
        }
    }

    #[test]
    fn other_bytes_and_endless_headers_are_refused() {
        let endless = [&b"PROXY UNKNOWN "[..], &[b'x'; 200]].concat();
        let large = version_2(0x21, 0x00, &[0; 5000]);
        for bytes in [b"AMQP\0\0\x09\x01", &endless[..], &large[..MAX_HEADER_BYTES]] {
            assert!(parse(bytes).is_err());
        }
    }
}
