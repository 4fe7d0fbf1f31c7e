//! An HTTP/1.1 client for one server. It keeps connections for the next request, follows no redirect, and
//! uses no proxy. The caller limits the time of a request.

use std::error::Error;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue};
use hyper::http::response;
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use leveret_config::ClientTls;
use leveret_tls::{Connector, FileError};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// Below the keep-alive time of usual servers: a request that crosses their close would count as a failure.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// Of a body that is read only so that its connection can be used again.
const MAX_UNWANTED_BYTES: usize = 64 << 10;

type Sender = SendRequest<Full<Bytes>>;
pub type Failed = Box<dyn Error + Send + Sync>;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Client {
    host: String,
    port: u16,
    /// For an `https` URL.
    tls: Option<OnceLock<Result<Connector, FileError>>>,
    connect_timeout: Duration,
    /// Each with the time since which it is idle, newest last.
    idle: Mutex<Vec<(Sender, Instant)>>,
}

impl Client {
    /// For an `https` URL, it blocks while it reads the files of `tls`.
    pub fn new(uri: &Uri, tls: &ClientTls) -> Result<Self, FileError> {
        let client = Self::trusting_the_system(uri);
        let connector = client.tls.as_ref().map(|_| Connector::new(tls)).transpose()?;
        Ok(Self { tls: connector.map(|connector| Ok(connector).into()), ..client })
    }

    /// It reads the system's certificates when it first needs them.
    pub fn trusting_the_system(uri: &Uri) -> Self {
        let is_secure = uri.scheme_str() == Some("https");
        Self {
            host: uri.host().unwrap_or_default().trim_matches(['[', ']']).into(),
            port: uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 }),
            tls: is_secure.then(OnceLock::new),
            connect_timeout: Duration::MAX,
            idle: Mutex::default(),
        }
    }

    #[must_use]
    pub fn with_connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Sends the request as it is, and returns the head of the answer.
    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<response::Parts, Failed> {
        let mut sender = match self.take_idle() {
            Some(sender) => sender,
            None => self.connect().await?,
        };
        let (head, body) = sender.send_request(request).await?.into_parts();
        // The status counts even if the body never ends.
        if let Ok(Ok(_)) = timeout(IDLE_TIMEOUT, Limited::new(body, MAX_UNWANTED_BYTES).collect()).await {
            self.keep(sender).await;
        }
        Ok(head)
    }

    /// Returns the whole answer to a request that has an absolute URL. The request must be safe to repeat, as it is
    /// sent again if the server has just closed a connection that was kept.
    pub async fn fetch(
        &self,
        mut request: Request<Full<Bytes>>,
        max_bytes: usize,
    ) -> Result<(StatusCode, Bytes), Failed> {
        let uri = std::mem::take(request.uri_mut());
        let authority = uri.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        request.headers_mut().insert(HOST, HeaderValue::from_str(authority)?);
        *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let mut answered = None;
        if let Some(mut sender) = self.take_idle() {
            answered = sender.send_request(request.clone()).await.ok().map(|answer| (answer, sender));
        }
        let (answer, sender) = match answered {
            Some(answered) => answered,
            None => {
                let mut sender = self.connect().await?;
                (sender.send_request(request).await?, sender)
            }
        };
        let (status, body) = (answer.status(), Limited::new(answer.into_body(), max_bytes).collect().await);
        let body = body.map_err(|error| match error.is::<LengthLimitError>() {
            true => format!("the answer is longer than {max_bytes} bytes").into(),
            false => error,
        })?;
        self.keep(sender).await;
        Ok((status, body.to_bytes()))
    }

    async fn keep(&self, mut sender: Sender) {
        if let Ok(Ok(())) = timeout(IDLE_TIMEOUT, sender.ready()).await {
            self.idle.lock().push((sender, Instant::now()));
        }
    }

    fn take_idle(&self) -> Option<Sender> {
        let mut idle = self.idle.lock();
        idle.retain(|(sender, since)| sender.is_ready() && since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|(sender, _)| sender)
    }

    async fn connect(&self) -> Result<Sender, Failed> {
        let late = |_| format!("no connection within {} ms", self.connect_timeout.as_millis());
        let socket = timeout(self.connect_timeout, self.open_socket()).await.map_err(late)??;
        let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        // It ends when the sender and any request that is under way are dropped.
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn open_socket(&self) -> Result<Box<dyn Socket>, Failed> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let connector = tls.get_or_init(|| Connector::new(&ClientTls::default())).clone()?;
        Ok(Box::new(connector.connect(&self.host, socket).await?))
    }
}
