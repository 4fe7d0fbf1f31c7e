//! Telling an AMQP client why a node without a leader cannot serve it.

use std::io;

use leveret_amqp091::method::{ConnectionClose, ConnectionStart};
use leveret_amqp091::{LongString, ReplyCode, WriteMethod, frame};
use leveret_config::Config;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const FRAME_HEADER_BYTES: usize = 7;

/// Clients accept a `connection.close` only after they have answered `connection.start`. Their answer is
/// ignored.
pub(super) async fn refuse(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    config: &Config,
    reason: &str,
) -> io::Result<()> {
    let mut greeting = [0; frame::PROTOCOL_HEADER.len()];
    client.read_exact(&mut greeting).await?;
    if greeting != *frame::PROTOCOL_HEADER {
        return client.write_all(frame::PROTOCOL_HEADER).await;
    }
    let mechanisms = config.auth_mechanisms.iter().map(|it| it.name()).collect::<Vec<_>>().join(" ");
    let (mechanisms, locales, mut out) =
        (LongString(mechanisms.as_bytes()), LongString(b"en_US"), Vec::new());
    ConnectionStart { version_minor: 9, mechanisms, locales, ..Default::default() }.write(&mut out, 0);
    client.write_all(&out).await?;
    client.flush().await?;
    skip_frame(&mut client).await?;

    let exception = ReplyCode::ConnectionForced.because(reason);
    out.clear();
    let text = exception.reply_text();
    ConnectionClose { reply_code: exception.code as u16, reply_text: text.as_bytes(), ..Default::default() }
        .write(&mut out, 0);
    client.write_all(&out).await?;
    client.flush().await?;
    skip_frame(&mut client).await?;
    client.shutdown().await
}

async fn skip_frame(client: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
    let mut header = [0; FRAME_HEADER_BYTES];
    client.read_exact(&mut header).await?;
    let [_, _, _, size @ ..] = header;
    let mut rest = client.take(u64::from(u32::from_be_bytes(size)) + 1);
    tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.map(drop)
}
