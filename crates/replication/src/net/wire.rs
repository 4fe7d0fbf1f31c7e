//! Frames. Each is a header, the lengths of its blobs, a message in JSON, and the blobs.
//!
//! The header has the bytes that follow it (u64), the number of blobs, and a CRC-32 of those bytes (u32).
//! Lengths are u32, and all numbers little-endian.

use std::io::{self, ErrorKind, IoSlice};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};

use super::transport::PeerSocket;

const HEADER_BYTES: usize = 16;
/// An entry is smaller than 4 GiB, and a request holds little besides its last entry.
const MAX_FRAME_BYTES: u64 = 5 << 30;
/// A length may be damaged, so no more than this is set aside before the bytes have come.
const RESERVED_BYTES: u64 = 16 << 20;

/// Sends and receives frames. It reads no further than a frame's end, so the socket can go on to carry
/// something else.
pub struct FramedConnection<S = PeerSocket> {
    pub socket: S,
    /// Low until the other side has proved the secret.
    pub max_frame_bytes: u64,
    /// A frame may take any time to arrive, but no longer than this may pass without a byte.
    pub max_silence: Duration,
}

pub fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem.to_string())
}

pub async fn with_timeout<T>(
    time_limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    if time_limit == Duration::MAX {
        return work.await;
    }
    let late =
        |_| io::Error::new(ErrorKind::TimedOut, format!("no answer within {} ms", time_limit.as_millis()));
    tokio::time::timeout(time_limit, work).await.map_err(late)?
}

impl<S> FramedConnection<S> {
    /// For a socket whose other side has proved the secret.
    pub fn new(socket: S) -> Self {
        Self { socket, max_frame_bytes: MAX_FRAME_BYTES, max_silence: Duration::MAX }
    }
}

pub type Receiver = FramedConnection<ReadHalf<PeerSocket>>;
pub type Sender = FramedConnection<WriteHalf<PeerSocket>>;

pub fn halves(socket: PeerSocket) -> (Receiver, Sender) {
    let (reading, writing) = tokio::io::split(socket);
    (FramedConnection::new(reading), FramedConnection::new(writing))
}

impl<S: AsyncWrite + Unpin> FramedConnection<S> {
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[]).await
    }

    pub async fn send_with(&mut self, message: &impl Serialize, blobs: &[Bytes]) -> io::Result<()> {
        let mut front = Vec::with_capacity(512);
        front.resize(HEADER_BYTES, 0);
        blobs.iter().for_each(|blob| front.put_u32_le(blob.len() as u32));
        serde_json::to_writer(&mut front, message)?;
        let (mut header, rest) = front.split_at_mut(HEADER_BYTES);
        let (mut checksum, mut length) = (crc32fast::Hasher::new(), 0);
        for part in [&*rest].into_iter().chain(blobs.iter().map(Bytes::as_ref)) {
            checksum.update(part);
            length += part.len() as u64;
        }
        header.put_u64_le(length);
        header.put_u32_le(blobs.len() as u32);
        header.put_u32_le(checksum.finalize());

        let parts = [&front[..]].into_iter().chain(blobs.iter().map(Bytes::as_ref));
        let mut slices: Vec<_> = parts.filter(|part| !part.is_empty()).map(IoSlice::new).collect();
        let mut unsent = &mut slices[..];
        while !unsent.is_empty() {
            match self.socket.write_vectored(unsent).await? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => IoSlice::advance_slices(&mut unsent, count),
            }
        }
        self.socket.flush().await
    }
}

impl<S: AsyncRead + Unpin> FramedConnection<S> {
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(self.receive_with().await?.0)
    }

    pub async fn receive_with<T: DeserializeOwned>(&mut self) -> io::Result<(T, Vec<Bytes>)> {
        let mut header = [0; HEADER_BYTES];
        with_timeout(self.max_silence, self.socket.read_exact(&mut header)).await?;
        let mut header = &header[..];
        let (length, blob_count, checksum) = (header.get_u64_le(), header.get_u32_le(), header.get_u32_le());
        if length > self.max_frame_bytes {
            return Err(invalid("the other side is not a Leveret node"));
        }
        let (mut frame, mut rest) =
            (Vec::with_capacity(length.min(RESERVED_BYTES) as usize), (&mut self.socket).take(length));
        while (frame.len() as u64) < length {
            if with_timeout(self.max_silence, rest.read_buf(&mut frame)).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        if crc32fast::hash(&frame) != checksum {
            return Err(invalid("a frame was damaged on its way"));
        }
        let (message, blobs) =
            split(frame.into(), blob_count as usize).ok_or_else(|| invalid("a frame is malformed"))?;
        Ok((serde_json::from_slice(&message)?, blobs))
    }
}

fn split(mut frame: Bytes, blob_count: usize) -> Option<(Bytes, Vec<Bytes>)> {
    let lengths =
        frame.get(..blob_count * 4)?.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes) as usize);
    let lengths: Vec<_> = lengths.collect();
    frame.advance(blob_count * 4);
    let message = frame.split_to(frame.len().checked_sub(lengths.iter().sum())?);
    Some((message, lengths.into_iter().map(|length| frame.split_to(length)).collect()))
}
