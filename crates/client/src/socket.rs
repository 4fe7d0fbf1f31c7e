//! The task that reads and writes a connection's socket. It sends heartbeats whatever its owner is doing, and reads no
//! faster than its owner takes what has come.

use std::time::Duration;

use bytes::BytesMut;
use leveret_amqp091::frame;
use leveret_tls::Connector;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{Sender, UnboundedReceiver};
use tokio::time::timeout;

use crate::decoder::{Decoder, Received};
use crate::{Error, Uri};

const READ_BYTES: usize = 256 << 10;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(crate) type Socket = Box<dyn Stream>;

pub(crate) async fn connect(uri: &Uri) -> Result<Socket, Error> {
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

pub(crate) struct SocketTask {
    pub decoder: Decoder,
    pub input: BytesMut,
    pub heartbeat_seconds: u16,
    pub to_send: UnboundedReceiver<Vec<u8>>,
    pub received: Sender<Vec<Received>>,
}

impl SocketTask {
    pub async fn run(self, socket: Socket) {
        let Self { mut decoder, mut input, heartbeat_seconds, mut to_send, received } = self;
        let (mut reader, mut writer) = tokio::io::split(socket);
        let heartbeat = if heartbeat_seconds == 0 {
            Duration::MAX
        } else {
            Duration::from_secs(heartbeat_seconds.into())
        };
        let write = async {
            loop {
                let bytes = match timeout(heartbeat / 2, to_send.recv()).await {
                    Ok(Some(bytes)) => bytes,
                    Ok(None) => return,
                    Err(_) => frame::HEARTBEAT.into(),
                };
                if writer.write_all(&bytes).await.is_err() || writer.flush().await.is_err() {
                    // The reader finds the cause, which the broker may have sent before it closed the socket.
                    return std::future::pending().await;
                }
            }
        };
        let read = async {
            let silence = heartbeat.saturating_mul(2);
            loop {
                let mut list = Vec::new();
                input.reserve(READ_BYTES);
                let outcome = match timeout(silence, reader.read_buf(&mut input)).await {
                    Err(_) => Err(Error::TimedOut(silence.as_secs())),
                    Ok(Err(error)) => Err(error.into()),
                    Ok(Ok(0)) => Err(Error::SocketClosed),
                    Ok(Ok(_)) => decoder.decode(&mut input, &mut list),
                };
                let has_failed = outcome.map_err(|error| list.push(Received::Closed(error))).is_err();
                if (!list.is_empty() && received.send(list).await.is_err()) || has_failed {
                    return;
                }
            }
        };
        tokio::select! { () = write => {}, () = read => {} }
    }
}
