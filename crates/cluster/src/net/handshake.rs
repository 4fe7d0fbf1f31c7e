//! Nodes prove the shared secret to each other without sending it. The caller goes first, so a stranger who
//! connects learns nothing to guess from. Under TLS a proof holds only within its own session.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use ring::hmac;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ServerConfig};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::wire::{Line, Stream, invalid, within};

/// Rises when nodes of the version before could misread a message.
const PROTOCOL: u32 = 1;
const MAX_GREETING_BYTES: u64 = 4 << 10;
const PATIENCE: Duration = Duration::from_secs(2);
const CALLER: &[u8] = b"leveret caller";
const CALLEE: &[u8] = b"leveret callee";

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
    proof: Vec<u8>,
}

pub struct Pass {
    key: hmac::Key,
    tls: Option<Arc<dyn PeerTls>>,
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(invalid)?;
    Ok(nonce)
}

fn transcript(role: &[u8], nonces: [Nonce; 2], stream: &Stream) -> io::Result<Vec<u8>> {
    let (empty, label) = ([0; 32], b"EXPORTER-Channel-Binding");
    let session = match stream {
        Stream::Left(_) => Ok(empty),
        Stream::Right(TlsStream::Client(tls)) => tls.get_ref().1.export_keying_material(empty, label, None),
        Stream::Right(TlsStream::Server(tls)) => tls.get_ref().1.export_keying_material(empty, label, None),
    };
    Ok([role, nonces.as_flattened(), &session.map_err(invalid)?].concat())
}

fn wrong_secret() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "the two nodes differ in cluster.secret")
}

impl Pass {
    pub fn new(secret: &str, tls: Option<Arc<dyn PeerTls>>) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), tls }
    }

    fn prove(&self, role: &[u8], nonces: [Nonce; 2], line: &Line) -> io::Result<Vec<u8>> {
        Ok(hmac::sign(&self.key, &transcript(role, nonces, &line.stream)?).as_ref().into())
    }

    fn verify(&self, role: &[u8], nonces: [Nonce; 2], line: &Line, proof: &[u8]) -> io::Result<()> {
        hmac::verify(&self.key, &transcript(role, nonces, &line.stream)?, proof).map_err(|_| wrong_secret())
    }

    pub async fn call(&self, address: &str, patience: Duration) -> io::Result<Line> {
        let socket = within(patience, TcpStream::connect(address)).await?;
        within(PATIENCE.max(patience), self.greet(socket, address)).await
    }

    async fn greet(&self, socket: TcpStream, address: &str) -> io::Result<Line> {
        socket.set_nodelay(true)?;
        let stream = match &self.tls {
            None => Stream::Left(socket),
            Some(tls) => {
                let host =
                    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
                let name = ServerName::try_from(host.to_owned()).map_err(invalid)?;
                Stream::Right(TlsConnector::from(tls.client()).connect(name, socket).await?.into())
            }
        };
        let mut line = Line { stream, max_frame_bytes: MAX_GREETING_BYTES };
        let Challenge { protocol, nonce: theirs } = line.receive().await?;
        if protocol != PROTOCOL {
            return Err(invalid(format!(
                "it speaks version {protocol} between nodes, and this one {PROTOCOL}"
            )));
        }
        let nonces = [theirs, nonce()?];
        line.send(&Response { nonce: nonces[1], proof: self.prove(CALLER, nonces, &line)? }).await?;
        let proof: Option<Vec<u8>> = line.receive().await?;
        self.verify(CALLEE, nonces, &line, &proof.ok_or_else(wrong_secret)?)?;
        Ok(line.trusted())
    }

    pub async fn answer(&self, socket: TcpStream) -> io::Result<Line> {
        within(PATIENCE, async {
            socket.set_nodelay(true)?;
            let stream = match &self.tls {
                None => Stream::Left(socket),
                Some(tls) => Stream::Right(TlsAcceptor::from(tls.server()).accept(socket).await?.into()),
            };
            let (mut line, ours) = (Line { stream, max_frame_bytes: MAX_GREETING_BYTES }, nonce()?);
            line.send(&Challenge { protocol: PROTOCOL, nonce: ours }).await?;
            let Response { nonce: theirs, proof } = line.receive().await?;
            let verdict = self.verify(CALLER, [ours, theirs], &line, &proof);
            let proof = verdict.is_ok().then(|| self.prove(CALLEE, [ours, theirs], &line)).transpose()?;
            line.send(&proof).await?;
            verdict.map(|()| line.trusted())
        })
        .await
    }
}
