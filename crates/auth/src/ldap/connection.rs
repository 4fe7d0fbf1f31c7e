//! One connection to an LDAP server, with one request under way at a time.

use std::io;
use std::time::Duration;

use leveret_config::ldap::Security;
use leveret_tls::Connector;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tracing::info;

use super::ber::{self, Malformed};
use super::messages::{Entry, Outcome, Request, Response, Search};

/// For all the messages that answer one request.
const MAX_ANSWER_BYTES: usize = 1 << 20;
const LAST_ID: u32 = i32::MAX as u32;
/// That of a message which answers no request.
const NOTICE_ID: u32 = 0;

/// Each has the cause, for the log.
#[derive(Debug)]
pub enum Failure {
    /// The connection is of no more use, and another server may do better.
    Server(String),
    /// Any server would do the same.
    Request(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let is_closed = error.kind() == io::ErrorKind::UnexpectedEof;
        Self::Server(if is_closed { "it closed the connection".into() } else { error.to_string() })
    }
}

impl From<Malformed> for Failure {
    fn from(_: Malformed) -> Self {
        Self::Server("its answer is not valid LDAP".into())
    }
}

pub enum Found {
    Entries(Vec<Entry>),
    /// A server may also say so of an entry that it hides.
    NoBase,
    /// The base is no valid name, may not be searched, or is on another server.
    Unknown,
}

impl Found {
    /// `None` unless the base exists.
    pub fn entries(self) -> Option<Vec<Entry>> {
        if let Self::Entries(entries) = self { Some(entries) } else { None }
    }

    /// For a search of one entry: the inner `None` if there is none, and the outer one if that is not known.
    pub fn entry(self) -> Option<Option<Entry>> {
        match self {
            Self::Entries(entries) => Some(entries.into_iter().next()),
            Self::NoBase => Some(None),
            Self::Unknown => None,
        }
    }
}

/// What all connections share.
pub struct Settings {
    pub port: u16,
    pub security: Security,
    /// There unless the connections are plain.
    pub tls: Option<Connector>,
    pub is_logged: bool,
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// In whose name the server takes the requests.
#[derive(PartialEq, Eq)]
enum Identity {
    Anonymous,
    /// One of the configuration's.
    Account(String),
    /// A client, whose password is checked anew each time. Or nobody that is known, after a bind has failed.
    Other,
}

pub struct Connection {
    /// Without a buffer, in which bytes from before StartTLS could pass for protected ones.
    socket: Box<dyn Socket>,
    last_id: u32,
    identity: Identity,
    is_logged: bool,
    /// How long the server may take over one request.
    pub time_limit: Duration,
}

impl Connection {
    pub async fn open(host: &str, settings: &Settings, time_limit: Duration) -> Result<Self, Failure> {
        let open = async {
            let socket = TcpStream::connect((host, settings.port)).await?;
            socket.set_nodelay(true)?;
            let (identity, is_logged) = (Identity::Anonymous, settings.is_logged);
            let mut connection =
                Self { socket: Box::new(socket), last_id: 0, identity, is_logged, time_limit };
            let Some(tls) = &settings.tls else { return Ok(connection) };
            if settings.security == Security::StartTls {
                match connection.ask(&Request::StartTls).await? {
                    (_, Response::Extended(Outcome { code: Outcome::SUCCESS, .. })) => {}
                    (_, Response::Extended(refusal)) => {
                        return Err(Failure::Server(format!("no StartTLS: {refusal}")));
                    }
                    _ => return Err(Malformed.into()),
                }
            }
            let secure = tls.connect(host, connection.socket).await;
            let socket = Box::new(secure.map_err(|cause| Failure::Server(format!("TLS failed: {cause}")))?);
            Ok(Self { socket, ..connection })
        };
        within(time_limit, open).await
    }

    /// Neither may be empty, or the server would take it for an anonymous bind, and report success.
    pub async fn bind(&mut self, name: &str, password: &[u8]) -> Result<Outcome, Failure> {
        self.identity = Identity::Other;
        let (_, Response::Bind(mut outcome)) = self.ask(&Request::Bind { name, password }).await? else {
            return Err(Malformed.into());
        };
        if outcome.detail.contains(&*String::from_utf8_lossy(password)) {
            outcome.detail.clear();
        }
        if self.is_logged {
            info!(name, %outcome, "LDAP bind");
        }
        unless_busy(outcome)
    }

    /// `account` has a name and a password, and `None` is anonymous.
    pub async fn act_as(&mut self, account: Option<(&str, &str)>) -> Result<(), Failure> {
        let identity = account.map_or(Identity::Anonymous, |(name, _)| Identity::Account(name.into()));
        if self.identity != identity {
            let (name, password) = account.unwrap_or_default();
            let outcome = self.bind(name, password.as_bytes()).await?;
            if outcome.code != Outcome::SUCCESS {
                return Err(Failure::Request(format!(
                    "cannot bind as the configured account {name:?}: {outcome}"
                )));
            }
            self.identity = identity;
        }
        Ok(())
    }

    pub async fn search(&mut self, search: &Search<'_>) -> Result<Found, Failure> {
        let (entries, Response::SearchDone(outcome)) = self.ask(&Request::Search(search)).await? else {
            return Err(Malformed.into());
        };
        if self.is_logged {
            info!(?search, entries = entries.len(), %outcome, "LDAP search");
        }
        match unless_busy(outcome)? {
            Outcome { code: Outcome::SUCCESS, .. } => Ok(Found::Entries(entries)),
            Outcome { code: Outcome::NO_SUCH_OBJECT, .. } => Ok(Found::NoBase),
            Outcome {
                code: Outcome::INVALID_DN | Outcome::INSUFFICIENT_ACCESS | Outcome::REFERRAL, ..
            } => Ok(Found::Unknown),
            outcome => Err(Failure::Request(format!("the search under {:?} failed: {outcome}", search.base))),
        }
    }

    /// The entries that answer the request, and the response that ends them.
    async fn ask(&mut self, request: &Request<'_>) -> Result<(Vec<Entry>, Response), Failure> {
        self.last_id = self.last_id % LAST_ID + 1;
        let time_limit = self.time_limit;
        let exchange = async {
            self.socket.write_all(&request.encode(self.last_id)).await?;
            self.socket.flush().await?;
            let (mut entries, mut bytes_left) = (Vec::new(), MAX_ANSWER_BYTES);
            loop {
                match Response::decode(&self.read_message(&mut bytes_left).await?)? {
                    (NOTICE_ID, Response::Extended(Outcome { code, .. })) => {
                        return Err(Failure::Server(format!("it closed the connection, with code {code}")));
                    }
                    (id, _) if id != self.last_id => return Err(Malformed.into()),
                    (_, Response::Entry(entry)) => entries.push(entry),
                    (_, Response::Reference) => {}
                    (_, last) => return Ok((entries, last)),
                }
            }
        };
        within(time_limit, exchange).await
    }

    async fn read_message(&mut self, bytes_left: &mut usize) -> Result<Vec<u8>, Failure> {
        let mut head = [0; 2];
        self.socket.read_exact(&mut head).await?;
        let [ber::SEQUENCE, first] = head else { return Err(Malformed.into()) };
        let mut further = vec![0; ber::further_length_bytes(first)?];
        self.socket.read_exact(&mut further).await?;
        let length = ber::length(first, &further);
        let too_large = || Failure::Server(format!("its answer is over {} MiB", MAX_ANSWER_BYTES >> 20));
        *bytes_left = bytes_left.checked_sub(length).ok_or_else(too_large)?;
        let mut contents = vec![0; length];
        self.socket.read_exact(&mut contents).await?;
        Ok(contents)
    }
}

fn unless_busy(outcome: Outcome) -> Result<Outcome, Failure> {
    let is_busy = matches!(outcome.code, Outcome::BUSY | Outcome::UNAVAILABLE);
    if is_busy { Err(Failure::Server(outcome.to_string())) } else { Ok(outcome) }
}

async fn within<T>(limit: Duration, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::Server(format!("no answer within {} ms", limit.as_millis()));
    tokio::time::timeout(limit, step).await.map_err(late)?
}
