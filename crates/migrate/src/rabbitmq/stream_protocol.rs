//! As much of RabbitMQ's stream protocol as it takes to read a stream's entries unchanged. AMQP 0-9-1 would convert them,
//! and pass over compressed batches in silence.

use std::time::Duration;

use leveret_client::{Error, Server, Socket, Uri};
use leveret_model::Malformed;
use leveret_model::codec::Reader;
use leveret_stream::frame::{Code, FrameWriter, Key, RESPONSE, read_string};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::management::CONNECTION_NAME;

const TIMEOUT: Duration = Duration::from_secs(60);
/// A chunk may pass the negotiated size of a frame.
const MAX_FRAME_BYTES: u32 = 512 << 20;
/// One request is under way at a time, and one subscription.
const CORRELATION_ID: u32 = 1;
const SUBSCRIPTION: u8 = 0;
/// In chunks. RabbitMQ sends them from its files, so they cost it no memory.
const CREDIT: u16 = 64;
const FROM_FIRST: u16 = 1;
const FROM_OFFSET: u16 = 4;
const CHUNK_OF_MESSAGES: u8 = 0;

pub(crate) struct Chunk {
    pub first_offset: u64,
    pub written_at_ms: u64,
    /// Empty in a chunk of RabbitMQ's own.
    pub entries: Vec<u8>,
}

pub(crate) struct StreamConnection {
    socket: BufReader<Socket>,
    out: Vec<u8>,
    pub server: Server,
}

fn malformed(cause: impl ToString) -> Error {
    Error::Unsupported(format!("the other side does not speak the stream protocol: {}", cause.to_string()))
}

fn refusal(code: u16) -> Error {
    let meanings = [
        (Code::StreamDoesNotExist, "the stream does not exist"),
        (Code::StreamNotAvailable, "the stream has no running replica on this node"),
        (Code::AuthenticationFailure, "wrong user or password"),
        (Code::VirtualHostAccessFailure, "no access to the virtual host"),
        (Code::AccessRefused, "access refused"),
    ];
    let meaning = meanings.iter().find(|(known, _)| *known as u16 == code).map_or("refused", |it| it.1);
    Error::Unsupported(format!("{meaning} (code {code} of the stream protocol)"))
}

/// What follows the code of a response.
fn accepted(response: &[u8]) -> Result<Reader<'_>, Error> {
    let mut fields = Reader::new(response);
    let (_correlation, code): (u32, u16) =
        (fields.read().map_err(malformed)?, fields.read().map_err(malformed)?);
    if code == Code::Ok as u16 { Ok(fields) } else { Err(refusal(code)) }
}

fn read_server(mut fields: Reader<'_>) -> Result<Server, Malformed> {
    let mut server = Server::default();
    for _ in 0..fields.read::<u32>()? {
        let (name, value) = (read_string(&mut fields)?, String::from_utf8_lossy(read_string(&mut fields)?));
        match name {
            b"product" => server.product = value.into(),
            b"cluster_name" => server.cluster_name = value.into(),
            _ => {}
        }
    }
    Ok(server)
}

fn read_statistic(mut fields: Reader<'_>, wanted: &[u8]) -> Result<Option<i64>, Malformed> {
    for _ in 0..fields.read::<u32>()? {
        let (name, value) = (read_string(&mut fields)?, fields.read()?);
        if name == wanted {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// Also returns whether it has its checksum.
fn read_chunk(frame: &[u8]) -> Result<(Chunk, bool), Malformed> {
    let mut fields = Reader::new(frame);
    let [_subscription, _version, kind] = fields.array()?;
    let (_entries, _messages, written_at_ms, _epoch): (u16, u32, u64, u64) =
        (fields.read()?, fields.read()?, fields.read()?, fields.read()?);
    let (first_offset, checksum, size): (u64, u32, u32) = (fields.read()?, fields.read()?, fields.read()?);
    if kind != CHUNK_OF_MESSAGES {
        return Ok((Chunk { first_offset, written_at_ms, entries: Vec::new() }, true));
    }
    // A subscription to all kinds of chunk gets the filter before the entries, and the trailer after them.
    let (_trailer_size, [filter_size, _, _, _]): (u32, _) = (fields.read()?, fields.array()?);
    let rest = fields.rest();
    let mut candidates =
        [usize::from(filter_size), 0].into_iter().filter_map(|start| rest.get(start..)?.get(..size as usize));
    let entries = candidates.find(|entries| crc32fast::hash(entries) == checksum);
    Ok((
        Chunk { first_offset, written_at_ms, entries: entries.unwrap_or_default().into() },
        entries.is_some(),
    ))
}

impl StreamConnection {
    /// The URI has the port of the stream protocol.
    pub async fn open(uri: &Uri) -> Result<Self, Error> {
        let socket = timeout(TIMEOUT, leveret_client::connect(uri))
            .await
            .map_err(|_| Error::TimedOut(TIMEOUT.as_secs()))??;
        let mut connection =
            Self { socket: BufReader::new(socket), out: Vec::new(), server: Server::default() };
        connection.request(Key::PeerProperties).properties(&[("connection_name", CONNECTION_NAME)]);
        connection.server =
            read_server(accepted(&connection.response(Key::PeerProperties).await?)?).map_err(malformed)?;
        connection.request(Key::SaslHandshake);
        accepted(&connection.response(Key::SaslHandshake).await?)?;
        let [user, password] = [&uri.user, &uri.password].map(|it| it.as_deref().unwrap_or_default());
        let login = [&[][..], user, password].join(&0);
        connection.request(Key::SaslAuthenticate).string("PLAIN").u32(login.len() as u32).raw(&login);
        accepted(&connection.response(Key::SaslAuthenticate).await?)?;
        let (_, tune) = connection.next_frame().await?;
        let (frame_max, heartbeat_seconds) = (Reader::new(&tune).read().map_err(malformed)?, 0);
        FrameWriter::response(&mut connection.out, Key::Tune).u32(frame_max).u32(heartbeat_seconds);
        connection.request(Key::Open).string(&*uri.vhost);
        accepted(&connection.response(Key::Open).await?)?;
        Ok(connection)
    }

    pub async fn close(mut self) {
        self.request(Key::Close).code(Code::Ok).string("OK");
        _ = timeout(TIMEOUT / 12, self.response(Key::Close)).await;
    }

    /// The first offset of the last chunk that the stream has confirmed, if there is one.
    pub async fn last_chunk(&mut self, stream: &str) -> Result<Option<u64>, Error> {
        self.request(Key::StreamStats).string(stream);
        let found = read_statistic(accepted(&self.response(Key::StreamStats).await?)?, b"committed_chunk_id");
        let offset =
            found.map_err(malformed)?.ok_or_else(|| malformed("a stream has no committed_chunk_id"))?;
        Ok(offset.try_into().ok())
    }

    /// From the chunk that has this offset, or from the first. RabbitMQ's own chunks come too, as one may be the last.
    pub async fn subscribe(&mut self, stream: &str, offset: Option<u64>) -> Result<(), Error> {
        let mut frame = self.request(Key::Subscribe);
        frame.u8(SUBSCRIPTION).string(stream);
        match offset {
            Some(offset) => frame.u16(FROM_OFFSET).u64(offset),
            None => frame.u16(FROM_FIRST),
        };
        frame.u16(CREDIT).properties(&[("chunk_selector", "all")]);
        drop(frame);
        accepted(&self.response(Key::Subscribe).await?).map(drop)
    }

    /// The chunks that are on their way still come.
    pub fn unsubscribe(&mut self) {
        self.request(Key::Unsubscribe).u8(SUBSCRIPTION);
    }

    pub fn grant_chunk(&mut self) {
        FrameWriter::command(&mut self.out, Key::Credit, 1).u8(SUBSCRIPTION).u16(1);
    }

    /// `None` once the subscription has ended.
    pub async fn next_chunk(&mut self) -> Result<Option<Chunk>, Error> {
        match self.next_frame().await? {
            (Key::Deliver, frame) => match read_chunk(&frame).map_err(malformed)? {
                (chunk, true) => Ok(Some(chunk)),
                (chunk, false) => {
                    Err(Error::Unsupported(format!("the chunk at offset {} is damaged", chunk.first_offset)))
                }
            },
            (Key::Unsubscribe, response) => accepted(&response).map(|_| None),
            (key, _) => Err(malformed(format_args!("{key:?} is out of place"))),
        }
    }

    fn request(&mut self, key: Key) -> FrameWriter<'_> {
        let mut frame = FrameWriter::command(&mut self.out, key, 1);
        frame.u32(CORRELATION_ID);
        frame
    }

    async fn response(&mut self, to: Key) -> Result<Vec<u8>, Error> {
        match self.next_frame().await? {
            (key, fields) if key == to => Ok(fields),
            (key, _) => Err(malformed(format_args!("{key:?} is out of place"))),
        }
    }

    /// Sends what has gathered first.
    async fn next_frame(&mut self) -> Result<(Key, Vec<u8>), Error> {
        let exchange = async {
            if !self.out.is_empty() {
                self.socket.write_all(&std::mem::take(&mut self.out)).await?;
                self.socket.flush().await?;
            }
            let size = self.socket.read_u32().await?;
            let size = size
                .checked_sub(4)
                .filter(|size| *size <= MAX_FRAME_BYTES)
                .ok_or_else(|| malformed("a frame's size"))?;
            let (key, _version) = (self.socket.read_u16().await?, self.socket.read_u16().await?);
            let mut fields = vec![0; size as usize];
            self.socket.read_exact(&mut fields).await?;
            match Key::of(key) {
                Some(Key::Close) if key & RESPONSE == 0 => Err(Error::SocketClosed),
                Some(Key::MetadataUpdate) => Err(refusal(Code::StreamNotAvailable as u16)),
                Some(key) => Ok((key, fields)),
                None => Err(malformed(format_args!("the command {key}"))),
            }
        };
        timeout(TIMEOUT, exchange).await.map_err(|_| Error::TimedOut(TIMEOUT.as_secs()))?
    }
}
