//! The task that reads and writes a connection's socket. It sends heartbeats whatever its owner is doing, and reads no
//! faster than its owner takes what has come.

use std::time::Duration;

use bytes::BytesMut;
use leveret_tls::Connector;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{self, Receiver, UnboundedSender};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::{Error, Uri};

/// RabbitMQ can take this long to declare a queue in a cluster.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
const READ_BYTES: usize = 256 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub type Socket = Box<dyn Stream>;

/// With TLS if the URI asks for it. Nothing has been sent.
pub async fn connect(uri: &Uri) -> Result<Socket, Error> {
    let host = uri.host.as_deref().ok_or_else(|| Error::Unsupported("the URI names no host".into()))?;
    let connector = match uri.tls.clone() {
        // It reads files, and the path in a URI can name one that never answers.
        Some(tls) => Some(
            tokio::task::spawn_blocking(move || Connector::new(&tls)).await.map_err(std::io::Error::from)?,
        ),
        None => None,
    };
    let connector = connector.transpose().map_err(|error| Error::Tls(error.to_string()))?;
    let stream = TcpStream::connect((host, uri.port)).await?;
    stream.set_nodelay(true)?;
    Ok(match connector {
        Some(connector) => Box::new(connector.connect(host, stream).await?),
        None => Box::new(stream),
    })
}

/// A time of zero is none.
pub(crate) struct Heartbeats {
    pub frame: &'static [u8],
    pub interval: Duration,
    /// After so long without a byte, the broker counts as dead.
    pub silence: Duration,
}

/// `Decoded` is what it makes of each read. Dropping it closes the socket at once.
pub(crate) struct SocketTask<Decoded> {
    to_send: UnboundedSender<Vec<u8>>,
    received: Receiver<Result<Decoded, Error>>,
    task: AbortHandle,
}

impl<Decoded: Send + 'static> SocketTask<Decoded> {
    /// `input` has been read already. `decode` takes what it can use, and returns that even beside an error.
    pub fn spawn(
        socket: Socket,
        mut input: BytesMut,
        Heartbeats { frame, interval, silence }: Heartbeats,
        mut decode: impl FnMut(&mut BytesMut) -> (Decoded, Result<(), Error>) + Send + 'static,
    ) -> Self {
        let ((to_send, mut unsent), (arrived, received)) = (mpsc::unbounded_channel(), mpsc::channel(2));
        let (mut reader, mut writer) = tokio::io::split(socket);
        let limit =
            |time: Duration| if time.is_zero() { Duration::MAX } else { time.max(MIN_HEARTBEAT_INTERVAL) };
        let write = async move {
            while let Some(bytes) =
                timeout(limit(interval), unsent.recv()).await.unwrap_or_else(|_| Some(frame.into()))
            {
                let bytes: Vec<u8> = bytes;
                if writer.write_all(&bytes).await.is_err() || writer.flush().await.is_err() {
                    // The reader finds the cause, which the broker may have sent before it closed the socket.
                    return;
                }
            }
        };
        let read = async move {
            let error = loop {
                input.reserve(READ_BYTES);
                let (decoded, outcome) = match timeout(limit(silence), reader.read_buf(&mut input)).await {
                    Err(_) => break Error::TimedOut(silence.as_secs()),
                    Ok(Err(error)) => break error.into(),
                    Ok(Ok(0)) => break Error::SocketClosed,
                    Ok(Ok(_)) => decode(&mut input),
                };
                _ = arrived.send(Ok(decoded)).await;
                if let Err(error) = outcome {
                    break error;
                }
            };
            _ = arrived.send(Err(error)).await;
        };
        let task = tokio::spawn(async { tokio::join!(write, read) }).abort_handle();
        Self { to_send, received, task }
    }

    pub fn send(&self, out: &mut Vec<u8>) {
        if !out.is_empty() {
            // If the socket has failed, `receive` says why.
            _ = self.to_send.send(std::mem::take(out));
        }
    }

    pub async fn receive(&mut self) -> Result<Decoded, Error> {
        self.received.recv().await.unwrap_or(Err(Error::SocketClosed))
    }
}

impl<Decoded> Drop for SocketTask<Decoded> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
