//! The ports and the local socket on which HTTP is served.

mod control;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use leveret_config::{Config, TlsListeners};
use leveret_node::{Certificates, DescriptorBudget, Error, Handle, Protocol, explain_tls_failure};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

use self::control::ControlSocket;
use crate::leader::Proxied;
use crate::{Api, Peer, metrics, path_prefix};

/// On each port. The control socket has no limit, so its owner always gets in.
const MAX_CONNECTIONS: usize = 512;
/// It also ends a connection that lies idle between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For a client that takes none of its response.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// They accept connections until this is dropped.
pub struct Listeners {
    tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Site {
    router: Router,
    certificates: Option<Arc<Certificates>>,
    handshake_timeout: Duration,
}

impl Listeners {
    /// The broker must be running: its lock on the data directory gives the right to the control socket.
    pub fn open(api: &Api) -> Result<Self, Error> {
        let (handle, config) = (api.handle(), api.handle().config());
        let handshake_timeout = Duration::from_millis(config.tls_handshake_timeout_ms);
        let router = api.router();
        let prefixed = path_prefix::serve_under(&config.http_path_prefix, router.clone());
        let plain = Site { router: prefixed, certificates: None, handshake_timeout };
        let mut listeners = Self { tasks: JoinSet::new() };

        match ControlSocket::bind(&config.data_dir) {
            Ok(socket) => drop(listeners.tasks.spawn(socket.serve(router))),
            Err(error) => warn!(%error, "cannot create the control socket; ctl will need LEVERET_URL"),
        }
        if config.cluster.is_some() {
            listeners.tasks.spawn(serve_proxied(handle.clone(), api.router().layer(Extension(Proxied))));
        }
        if let Some(address) = config.http_listener {
            listeners.add(handle, Protocol::Http, address, plain.clone())?;
        }
        if let Some(secure) = &config.http_tls {
            listeners.add_tls(handle, Protocol::Https, secure, plain.clone())?;
        }
        let site = Site { router: metrics::router(api.clone()), ..plain };
        if let Some(secure) = &config.prometheus_tls {
            listeners.add_tls(handle, Protocol::PrometheusTls, secure, site.clone())?;
        }
        if let Some(address) = config.prometheus_listener {
            let is_usual =
                Config::default().prometheus_listener.is_some_and(|usual| usual.port() == address.port());
            match listeners.add(handle, Protocol::Prometheus, address, site) {
                // This port may be only a default, and a second broker on the machine should still start.
                Err(error) if is_usual => warn!(%error, "metrics are not served"),
                added => added?,
            }
        }
        Ok(listeners)
    }

    fn add_tls(
        &mut self,
        handle: &Handle,
        protocol: Protocol,
        secure: &TlsListeners,
        plain: Site,
    ) -> Result<(), Error> {
        let site = Site { certificates: Some(handle.load_certificates(&secure.tls)?), ..plain };
        secure.addresses.iter().try_for_each(|&address| self.add(handle, protocol, address, site.clone()))
    }

    fn add(
        &mut self,
        handle: &Handle,
        protocol: Protocol,
        address: SocketAddr,
        site: Site,
    ) -> Result<(), Error> {
        let listener = TcpListener::from_std(handle.listen(protocol, address)?);
        self.tasks.spawn(site.serve(listener.map_err(|cause| Error::Listen { address, cause })?));
        Ok(())
    }
}

impl Site {
    async fn serve(self, listener: TcpListener) {
        let (places, mut is_full) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), false);
        loop {
            let (socket, peer) = accept(|| listener.accept()).await;
            let lacks_descriptors = DescriptorBudget::of(&socket) < DescriptorBudget::Http;
            let Some(place) = Arc::clone(&places).try_acquire_owned().ok().filter(|_| !lacks_descriptors)
            else {
                if !std::mem::replace(&mut is_full, true) {
                    warn!(
                        limit = MAX_CONNECTIONS,
                        lacks_descriptors, "too many HTTP connections; new ones are closed"
                    );
                }
                continue;
            };
            is_full &= places.available_permits() < MAX_CONNECTIONS / 2;
            let (site, peer) = (self.clone(), SocketAddr::new(peer.ip().to_canonical(), peer.port()));
            tokio::spawn(async move {
                if let Err(error) = site.serve_connection(socket, peer).await {
                    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                        Some(cause) => {
                            warn!(%peer, reason = explain_tls_failure(cause), "HTTP connection lost")
                        }
                        None => debug!(%peer, %error, "HTTP connection lost"),
                    }
                }
                drop(place);
            });
        }
    }

    async fn serve_connection(self, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        SockRef::from(&socket).set_tcp_user_timeout(Some(SEND_TIMEOUT))?;
        let Some(certificates) = self.certificates else {
            return answer(Box::new(socket), self.router, Peer::Network(peer)).await;
        };
        let handshake = TlsAcceptor::from(certificates.current()).accept(socket);
        let stream = timeout(self.handshake_timeout, handshake).await??;
        answer(Box::new(stream), self.router, Peer::Network(peer)).await
    }
}

async fn serve_proxied(handle: Handle, router: Router) {
    loop {
        let (stream, client) = handle.proxied_requests().next().await;
        let answered = answer(Box::new(stream), router.clone(), client.map_or(Peer::Owner, Peer::Network));
        tokio::spawn(async {
            answered.await.inspect_err(|error| debug!(%error, "proxied HTTP connection lost"))
        });
    }
}

/// Retries while the process is out of file descriptors.
async fn accept<T, Attempt: Future<Output = io::Result<T>>>(attempt: impl Fn() -> Attempt) -> T {
    let mut has_failed = false;
    loop {
        match attempt().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut has_failed, true) {
                    warn!(%error, "cannot accept HTTP connections");
                }
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Boxed, so that `hyper` is compiled once for all kinds of socket.
trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

async fn answer(stream: Box<dyn Socket>, router: Router, peer: Peer) -> io::Result<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}
