//! An HTTP/1.1 client for one server. It keeps connections for the next request, follows no redirect, and
//! uses no proxy.

use std::error::Error;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::http::response;
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use leveret_config::ClientTls;
use leveret_tls::Connector;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// Below the keep-alive time of usual servers: a request that crosses their close would count as a failure.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// An answer's body is read only so that its connection can be used again.
const MAX_ANSWER_BYTES: usize = 64 << 10;

type Sender = SendRequest<Full<Bytes>>;
pub(crate) type Failed = Box<dyn Error + Send + Sync>;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(crate) struct Client {
    host: String,
    port: u16,
    /// For an `https` URL. It is made when it is first needed, since that reads the system's certificates.
    tls: Option<OnceLock<Connector>>,
    /// Each with the time since which it is idle, newest last.
    idle: Mutex<Vec<(Sender, Instant)>>,
}

impl Client {
    pub fn new(uri: &Uri) -> Self {
        let is_secure = uri.scheme_str() == Some("https");
        Self {
            host: uri.host().unwrap_or_default().trim_matches(['[', ']']).into(),
            port: uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 }),
            tls: is_secure.then(OnceLock::new),
            idle: Mutex::default(),
        }
    }

    /// Returns the head of the answer.
    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<response::Parts, Failed> {
        let mut sender = match self.take_idle() {
            Some(sender) => sender,
            None => self.connect().await?,
        };
        let (head, body) = sender.send_request(request).await?.into_parts();
        let read_body = async {
            Limited::new(body, MAX_ANSWER_BYTES).collect().await.is_ok() && sender.ready().await.is_ok()
        };
        // The status counts even if the body never ends.
        if tokio::time::timeout(IDLE_TIMEOUT, read_body).await == Ok(true) {
            self.idle.lock().expect("a panic ends the process").push((sender, Instant::now()));
        }
        Ok(head)
    }

    fn take_idle(&self) -> Option<Sender> {
        let mut idle = self.idle.lock().expect("a panic ends the process");
        idle.retain(|(sender, since)| sender.is_ready() && since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|(sender, _)| sender)
    }

    async fn connect(&self) -> Result<Sender, Failed> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let socket: Box<dyn Socket> = match &self.tls {
            None => Box::new(socket),
            Some(tls) => Box::new(tls.get_or_init(trusting_the_system).connect(&self.host, socket).await?),
        };
        let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        // It ends when the sender and any request that is under way are dropped.
        tokio::spawn(connection);
        Ok(sender)
    }
}

fn trusting_the_system() -> Connector {
    Connector::new(&ClientTls::default()).expect("the default options name no file")
}
