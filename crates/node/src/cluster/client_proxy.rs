//! The AMQP ports of a node in a cluster. They stay open whoever leads.
//!
//! On the leader, an accepted connection goes to the engine's network threads. On any other node this thread
//! proxies its bytes to the leader and back, and closes it when that leader is gone.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use leveret_model::TlsDetails;
use leveret_replication::{ClientTls, ClusterHandle, LeaderRoute, PeerSocket, ProxiedClient, ProxyStream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

use super::refusal::refuse;
use crate::network::{Arrival, Ports, Security, Transport};
use crate::{DescriptorBudget, Error, Handle, tls};

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// For telling the leader that this node stops, which takes a TLS handshake.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long clients have to read why their connection ends.
const LINGER: Duration = Duration::from_millis(250);
/// The buffer for each direction grows while reads fill it, so an idle connection costs little.
const SMALLEST_BUFFER_BYTES: usize = 1 << 10;
const LARGEST_BUFFER_BYTES: usize = 256 << 10;

/// Owns the thread that accepts and proxies clients. Dropping it closes the ports, and has the leader close
/// this node's clients.
pub(super) struct ClientListeners {
    closing: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

struct ClientProxy {
    handle: Handle,
    cluster: ClusterHandle,
    /// This channel closes when the last connection's task drops the proxy, which the thread waits for at
    /// shutdown.
    _alive: mpsc::Sender<()>,
}

impl ClientListeners {
    pub fn open(handle: Handle, cluster: ClusterHandle, ports: Ports) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::system("start a runtime"))?;
        let ((closing, closed), (alive, mut all_ended)) = (oneshot::channel(), mpsc::channel(1));
        let (proxy, mut tasks) =
            (Arc::new(ClientProxy { handle, cluster: cluster.clone(), _alive: alive }), JoinSet::new());
        for (listener, security) in ports.listeners {
            let _entered = runtime.enter();
            let listener =
                TcpListener::from_std(listener.into()).map_err(Error::system("watch a listener"))?;
            tasks.spawn(Arc::clone(&proxy).accept(listener, security));
        }
        let thread = thread::Builder::new().name("client-proxy".into()).spawn(move || {
            runtime.block_on(async {
                drop(closed.await);
                tasks.shutdown().await;
                drop(timeout(LEAVE_TIMEOUT, cluster.announce_shutdown()).await);
                drop(timeout(LINGER, all_ended.recv()).await);
            });
        });
        Ok(Self { closing: Some(closing), thread: Some(thread.map_err(Error::system("start a thread"))?) })
    }
}

impl Drop for ClientListeners {
    fn drop(&mut self) {
        self.closing = None;
        self.thread.take().into_iter().for_each(|thread| thread.join().expect("a panic ends the process"));
    }
}

impl ClientProxy {
    async fn accept(self: Arc<Self>, listener: TcpListener, security: Option<Security>) {
        let mut has_failed = false;
        loop {
            match listener.accept().await {
                Ok((socket, peer)) => {
                    let (proxy, security) = (Arc::clone(&self), security.clone());
                    has_failed = false;
                    tokio::spawn(async move {
                        if let Err(error) = proxy.serve(socket, peer, security).await {
                            debug!(%peer, %error, "a connection through this node has ended");
                        }
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut has_failed, true) {
                        warn!(%error, "cannot accept connections; if descriptors ran out, raise `ulimit -n`");
                    }
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    async fn serve(&self, socket: TcpStream, peer: SocketAddr, security: Option<Security>) -> io::Result<()> {
        let (local, budget) = (socket.local_addr()?, DescriptorBudget::of(&socket));
        if budget < DescriptorBudget::AmqpRefusal {
            return Err(io::Error::other("the node is out of file descriptors"));
        }
        if self.cluster.await_leader_route().await == LeaderRoute::Local {
            let transport =
                Transport::new(mio::net::TcpStream::from_std(socket.into_std()?), security.as_ref())?;
            self.handle.admit(Arrival { transport, peer, local, budget, via: None });
            return Ok(());
        }
        let Some(Security { certificates, login, handshake_timeout_ms }) = security else {
            return self
                .proxy_to_leader(socket, budget, ProxiedClient::Amqp { peer, local, tls: None })
                .await;
        };
        let handshake = TlsAcceptor::from(certificates.current()).accept(socket);
        let client =
            timeout(Duration::from_millis(handshake_timeout_ms), handshake).await?.inspect_err(|error| {
                if let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref()) {
                    warn!(%peer, reason = tls::explain_tls_failure(cause), "connection lost");
                }
            })?;
        let TlsDetails { protocol, cipher, peer_subject, peer_issuer, login_name } =
            tls::details(client.get_ref().1, login);
        let tls = Some(ClientTls { protocol, cipher, peer_subject, peer_issuer, login_name });
        self.proxy_to_leader(client, budget, ProxiedClient::Amqp { peer, local, tls }).await
    }

    async fn proxy_to_leader(
        &self,
        client: impl AsyncRead + AsyncWrite + Unpin,
        budget: DescriptorBudget,
        proxied_client: ProxiedClient,
    ) -> io::Result<()> {
        let proxied = match budget {
            DescriptorBudget::Anything => match self.handle.await_definitions().await {
                Ok(()) => self.cluster.proxy(proxied_client).await,
                Err(reason) => Err(reason),
            },
            _ => Err(crate::network::lack_of_descriptors()),
        };
        match proxied {
            Ok(ProxyStream { socket, ended }) => tokio::select! {
                copied = copy_both_ways(client, socket) => copied,
                // The leader's `connection.close` may still be on its way to the client.
                () = async { ended.await; sleep(LINGER).await } => Ok(()),
            },
            Err(reason) => {
                let config = self.handle.config();
                timeout(Duration::from_millis(config.handshake_timeout_ms), refuse(client, config, &reason))
                    .await?
            }
        }
    }
}

async fn copy_both_ways(client: impl AsyncRead + AsyncWrite + Unpin, leader: PeerSocket) -> io::Result<()> {
    let ((from_client, to_client), (from_leader, to_leader)) =
        (tokio::io::split(client), tokio::io::split(leader));
    let (inward, outward) = (copy(from_client, to_leader), copy(from_leader, to_client));
    tokio::pin!(inward, outward);
    // The leader decides when a connection is over. Until then, what either side has sent is passed on.
    tokio::select! {
        _ = &mut inward => outward.await,
        copied = &mut outward => timeout(LINGER, inward).await.unwrap_or(copied),
    }
}

async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(SMALLEST_BUFFER_BYTES);
    // A read error, such as a reset, must also reach the other side as the end of the stream.
    while let Ok(count @ 1..) = from.read_buf(&mut buffer).await {
        to.write_all(&buffer).await?;
        to.flush().await?;
        let (size, wanted) =
            (buffer.capacity(), (count * 4).clamp(SMALLEST_BUFFER_BYTES, LARGEST_BUFFER_BYTES));
        if (count == size && wanted > size) || wanted < size / 4 {
            buffer = Vec::with_capacity(wanted);
        }
        buffer.clear();
    }
    to.shutdown().await
}
