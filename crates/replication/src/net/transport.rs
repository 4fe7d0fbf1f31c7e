//! Connections between nodes, of which each end has proved itself to the other.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tracing::warn;

use super::handshake::Authenticator;
use crate::Task;

/// The most connections that have yet to prove the secret. Others wait in the listener's backlog.
const MAX_UNAUTHENTICATED: usize = 256;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// Finds the connections of a node that has vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(30));

pub trait ByteStream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> ByteStream for S {}

pub type PeerSocket = Box<dyn ByteStream>;

pub type OnAccept = Arc<dyn Fn(PeerSocket) + Send + Sync>;

pub trait Transport: Send + Sync + 'static {
    /// `ConnectionRefused` says that the machine is there, and the node is not running.
    fn connect<'a>(&'a self, address: &'a str, time_limit: Duration) -> Task<'a, io::Result<PeerSocket>>;

    /// Takes connections for as long as it is polled, unless it cannot begin.
    fn listen(&self, on_accept: OnAccept) -> Task<'_, io::Error>;
}

pub(crate) struct TlsTransport {
    pub authenticator: Arc<Authenticator>,
    /// Taken by `listen`, so that the port closes when that ends.
    pub listener: Mutex<Option<std::net::TcpListener>>,
}

impl Transport for TlsTransport {
    fn connect<'a>(&'a self, address: &'a str, time_limit: Duration) -> Task<'a, io::Result<PeerSocket>> {
        Box::pin(
            async move { Ok(Box::new(self.authenticator.connect(address, time_limit).await?) as PeerSocket) },
        )
    }

    fn listen(&self, on_accept: OnAccept) -> Task<'_, io::Error> {
        Box::pin(async move {
            let listener = self.listener.lock().take().ok_or_else(|| io::Error::other("it is in use"));
            match listener.and_then(TcpListener::from_std) {
                Ok(listener) => self.accept_all(listener, on_accept).await,
                Err(error) => error,
            }
        })
    }
}

impl TlsTransport {
    async fn accept_all(&self, listener: TcpListener, on_accept: OnAccept) -> ! {
        let (unauthenticated, next_log) =
            (Arc::new(Semaphore::new(MAX_UNAUTHENTICATED)), Arc::new(Mutex::new(Instant::now())));
        loop {
            let permit = Arc::clone(&unauthenticated).acquire_owned().await;
            let Ok((socket, peer)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let (authenticator, on_accept, next_log) =
                (Arc::clone(&self.authenticator), Arc::clone(&on_accept), Arc::clone(&next_log));
            tokio::spawn(async move {
                let admitted = async {
                    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
                    authenticator.accept(socket).await
                };
                match admitted.await {
                    Ok(socket) => on_accept(Box::new(socket)),
                    // A health probe of the port closes without sending anything, and is not worth a log line.
                    Err(error)
                        if matches!(
                            error.kind(),
                            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset
                        ) => {}
                    Err(error) => {
                        let mut next_log = next_log.lock();
                        if *next_log <= Instant::now() {
                            *next_log = Instant::now() + LOG_INTERVAL;
                            warn!(%peer, %error, "a connection to the cluster's port is refused");
                        }
                    }
                }
                drop(permit);
            });
        }
    }
}
