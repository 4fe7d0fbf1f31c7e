//! Nodes prove the shared secret to each other without sending it. The caller goes first, so an attacker who
//! connects learns nothing to guess from. A proof holds only within its own TLS session, so a relay that ends
//! TLS in the middle cannot pass it on.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use ring::hmac;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, ClientConfig, PeerIncompatible, ServerConfig};
use serde::{Deserialize, Serialize};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::addresses::Addresses;
use super::ephemeral::EphemeralTls;
use super::wire::{FramedConnection, invalid, with_timeout};
use crate::Error;

/// The version of the protocol between nodes. It rises when nodes of the version before could misread a
/// message.
const PROTOCOL: u32 = 2;
const MAX_GREETING_BYTES: u64 = 4 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
/// A caller that is silent for this long waits for a greeting without TLS, as version 1 does.
const HELLO_TIMEOUT: Duration = Duration::from_millis(1500);
const MAX_SECRETS: usize = 2;
const CALLER: &[u8] = b"leveret caller";
const CALLEE: &[u8] = b"leveret callee";

/// Rustls reads 4 KiB at a time, which without a buffer is a system call each.
const READ_BYTES: usize = 64 << 10;

type TlsSocket = TlsStream<BufReader<TcpStream>>;
type Nonce = [u8; 16];

/// The settings for new sessions, which may change as certificates are renewed.
pub trait PeerTls: Send + Sync {
    fn server(&self) -> Arc<ServerConfig>;
    fn client(&self) -> Arc<ClientConfig>;
}

#[derive(Serialize, Deserialize)]
struct Challenge {
    protocol: u32,
    nonce: Nonce,
}

#[derive(Serialize, Deserialize)]
struct Response {
    nonce: Nonce,
    /// One for each secret that the caller has.
    proofs: Vec<Vec<u8>>,
}

/// Opens authenticated connections: [`Self::connect`] on the calling node, and [`Self::accept`] on the called
/// one.
pub struct Authenticator {
    /// The secret, and while that is being changed the one before.
    keys: Vec<hmac::Key>,
    tls: Arc<dyn PeerTls>,
    addresses: Addresses,
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(invalid)?;
    Ok(nonce)
}

fn transcript(role: &[u8], nonces: [Nonce; 2], tls_socket: &TlsSocket) -> io::Result<Vec<u8>> {
    let (empty, label) = ([0; 32], b"EXPORTER-Channel-Binding");
    let session = match tls_socket {
        TlsStream::Client(tls) => tls.get_ref().1.export_keying_material(empty, label, None),
        TlsStream::Server(tls) => tls.get_ref().1.export_keying_material(empty, label, None),
    };
    Ok([role, nonces.as_flattened(), &session.map_err(invalid)?].concat())
}

fn prove(key: &hmac::Key, transcript: &[u8]) -> Vec<u8> {
    hmac::sign(key, transcript).as_ref().into()
}

fn wrong_secret() -> io::Error {
    let problem =
        "the two nodes differ in cluster.secret or their Erlang cookie, or something between them ends TLS";
    io::Error::new(ErrorKind::PermissionDenied, problem)
}

fn without_tls() -> io::Error {
    invalid("it does not speak TLS, so it runs an older version of Leveret, or is no node; upgrade all nodes")
}

fn explain_tls_failure(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => without_tls(),
        Some(
            rustls::Error::PeerIncompatible(PeerIncompatible::IncorrectCertificateTypeExtension)
            | rustls::Error::AlertReceived(AlertDescription::HandshakeFailure),
        ) => invalid(format!("{error}; cluster.ssl must be set on all nodes or on none")),
        _ => error,
    }
}

impl Authenticator {
    pub fn new<'a>(
        secrets: impl IntoIterator<Item = &'a str>,
        certificates: Option<Arc<dyn PeerTls>>,
    ) -> Result<Self, Error> {
        let tls = match certificates {
            Some(certificates) => certificates,
            None => {
                Arc::new(EphemeralTls::new().map_err(invalid).map_err(Error::system("make a key for TLS"))?)
            }
        };
        let keys = secrets.into_iter().map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
        Ok(Self { keys: keys.collect(), tls, addresses: Addresses::default() })
    }

    /// The key with which one of the proofs was made. Only so many are tried as a node can have secrets.
    fn key_of(&self, transcript: &[u8], proofs: &[Vec<u8>]) -> Option<&hmac::Key> {
        self.keys
            .iter()
            .find(|key| proofs.iter().take(MAX_SECRETS).any(|it| hmac::verify(key, transcript, it).is_ok()))
    }

    pub async fn connect(&self, address: &str, time_limit: Duration) -> io::Result<TlsSocket> {
        let found = self.addresses.of(address, time_limit / 4).await?;
        let socket = with_timeout(time_limit, TcpStream::connect(&found[..])).await?;
        with_timeout(HANDSHAKE_TIMEOUT.max(time_limit), self.greet(socket, address)).await
    }

    async fn greet(&self, socket: TcpStream, address: &str) -> io::Result<TlsSocket> {
        socket.set_nodelay(true)?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        // A resolver takes names that TLS does not, such as one whose label ends in a hyphen.
        let name = ServerName::try_from(host.to_owned()).unwrap_or(socket.peer_addr()?.ip().into());
        let socket = BufReader::with_capacity(READ_BYTES, socket);
        let session = TlsConnector::from(self.tls.client()).connect(name, socket).await;
        let tls_socket: TlsSocket = session.map_err(explain_tls_failure)?.into();
        let mut connection = FramedConnection {
            socket: tls_socket,
            max_frame_bytes: MAX_GREETING_BYTES,
            max_silence: HANDSHAKE_TIMEOUT,
        };
        let Challenge { protocol, nonce: theirs } = connection.receive().await?;
        if protocol != PROTOCOL {
            return Err(invalid(format!(
                "it speaks version {protocol} between nodes, and this one {PROTOCOL}"
            )));
        }
        let nonces = [theirs, nonce()?];
        let own = transcript(CALLER, nonces, &connection.socket)?;
        let proofs = self.keys.iter().map(|key| prove(key, &own)).collect();
        connection.send(&Response { nonce: nonces[1], proofs }).await?;
        let proof: Option<Vec<u8>> = connection.receive().await?;
        self.key_of(&transcript(CALLEE, nonces, &connection.socket)?, proof.as_slice())
            .ok_or_else(wrong_secret)?;
        Ok(connection.socket)
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<TlsSocket> {
        with_timeout(HANDSHAKE_TIMEOUT, async {
            socket.set_nodelay(true)?;
            let ours = nonce()?;
            let challenge = Challenge { protocol: PROTOCOL, nonce: ours };
            if with_timeout(HELLO_TIMEOUT, socket.peek(&mut [0])).await.is_err() {
                // The caller can then name the cause in its own log.
                FramedConnection::new(socket).send(&challenge).await?;
                return Err(without_tls());
            }
            let socket = BufReader::with_capacity(READ_BYTES, socket);
            let session = TlsAcceptor::from(self.tls.server()).accept(socket).await;
            let tls_socket: TlsSocket = session.map_err(explain_tls_failure)?.into();
            let mut connection = FramedConnection {
                socket: tls_socket,
                max_frame_bytes: MAX_GREETING_BYTES,
                max_silence: HANDSHAKE_TIMEOUT,
            };
            connection.send(&challenge).await?;
            let Response { nonce: theirs, proofs } = connection.receive().await?;
            let key = self.key_of(&transcript(CALLER, [ours, theirs], &connection.socket)?, &proofs);
            let own = transcript(CALLEE, [ours, theirs], &connection.socket)?;
            connection.send(&key.map(|key| prove(key, &own))).await?;
            key.map(|_| connection.socket).ok_or_else(wrong_secret)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::copy_bidirectional;
    use tokio::net::TcpListener;

    use super::*;

    fn authenticator() -> Authenticator {
        Authenticator::new(["only for these tests"], None).unwrap()
    }

    async fn listen() -> (TcpListener, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        (listener, address)
    }

    async fn accept(listener: &TcpListener) -> TcpStream {
        listener.accept().await.unwrap().0
    }

    #[tokio::test]
    async fn two_nodes_connect_if_they_share_any_secret() {
        let (listener, address) = listen().await;
        let pairs: [(&[&str], &[&str], bool); 4] = [
            (&["new", "old"], &["old"], true),
            (&["old"], &["new", "old"], true),
            (&["new"], &["new", "old"], true),
            (&["new"], &["old"], false),
        ];
        for (caller, callee, connects) in pairs {
            let [caller, callee] =
                [caller, callee].map(|it| Authenticator::new(it.iter().copied(), None).unwrap());
            let (called, answered) = tokio::join!(caller.connect(&address, HANDSHAKE_TIMEOUT), async {
                callee.accept(accept(&listener).await).await
            });
            assert_eq!([called.is_ok(), answered.is_ok()], [connects; 2]);
        }
    }

    #[tokio::test]
    async fn a_relay_that_ends_tls_cannot_pass_the_proof_on() {
        let ((callee, callee_address), (relay, relay_address)) = (listen().await, listen().await);
        tokio::spawn(async move {
            let tls = EphemeralTls::new().unwrap();
            let mut near = TlsAcceptor::from(tls.server()).accept(accept(&relay).await).await.unwrap();
            let (name, far) =
                ("localhost".try_into().unwrap(), TcpStream::connect(callee_address).await.unwrap());
            let mut far = TlsConnector::from(tls.client()).connect(name, far).await.unwrap();
            drop(copy_bidirectional(&mut near, &mut far).await);
        });
        let authenticator = authenticator();
        let (called, answered) =
            tokio::join!(authenticator.connect(&relay_address, HANDSHAKE_TIMEOUT), async {
                authenticator.accept(accept(&callee).await).await
            });
        assert_eq!([called, answered].map(|it| it.err().unwrap().kind()), [ErrorKind::PermissionDenied; 2]);
    }

    #[tokio::test]
    async fn a_node_without_tls_is_told_the_version_and_refused_in_both_directions() {
        let ((listener, address), authenticator) = (listen().await, authenticator());
        let plain = |tls_socket| FramedConnection {
            socket: tls_socket,
            max_frame_bytes: MAX_GREETING_BYTES,
            max_silence: HANDSHAKE_TIMEOUT,
        };
        let mut old_caller = plain(TcpStream::connect(&address).await.unwrap());
        let refusal = authenticator.accept(accept(&listener).await).await.err().unwrap();
        assert!(refusal.to_string().contains("older version"), "{refusal}");
        assert_eq!(old_caller.receive::<Challenge>().await.unwrap().protocol, 2);

        let old_callee = async {
            let mut connection = plain(accept(&listener).await);
            connection.send(&Challenge { protocol: 1, nonce: Nonce::default() }).await.unwrap();
            connection
        };
        let refusal =
            tokio::join!(authenticator.connect(&address, HANDSHAKE_TIMEOUT), old_callee).0.err().unwrap();
        assert!(refusal.to_string().contains("older version"), "{refusal}");
    }
}
