//! Opening a connection: the greeting, the login and the tuning.

use bytes::{Buf, BytesMut};
use leveret_amqp091::frame::{self, Frame};
use leveret_amqp091::method::{
    ConnectionOpen, ConnectionStart, ConnectionStartOk, ConnectionTune, ConnectionTuneOk,
};
use leveret_amqp091::{LINKS_CAPABILITY, LongString, Method, WriteMethod};
use leveret_model::{TableBuf, Value, text};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::requests::CHANNEL;
use crate::socket::Socket;
use crate::{Error, Purpose, Uri};

/// What is asked for if a broker sets no limit, and the most that is agreed to.
const MAX_FRAME_BYTES: u32 = 16 << 20;
const CAPABILITIES: [&str; 6] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "exchange_exchange_bindings",
    "publisher_confirms",
];

/// What the other broker says of itself.
#[derive(Clone, Debug, Default)]
pub struct Server {
    pub product: String,
    pub version: String,
    pub cluster_name: String,
    /// It is a Leveret, and this is a link's connection: it takes `SessionRequest::Link` and `AwaitDurable`.
    pub takes_link_requests: bool,
}

pub(crate) struct Opened {
    pub server: Server,
    pub frame_max: u32,
    /// What has been read beyond the handshake.
    pub input: BytesMut,
}

pub(crate) async fn open(
    socket: &mut Socket,
    uri: &Uri,
    name: &str,
    purpose: Purpose,
) -> Result<Opened, Error> {
    let (mut input, mut out) = (BytesMut::new(), frame::PROTOCOL_HEADER.to_vec());
    let server = call(socket, &mut out, &mut input, |method| match method {
        Method::ConnectionStart(start) => Some(server_of(start, purpose)),
        _ => None,
    })
    .await?;
    write_login(&mut out, uri, name, server.takes_link_requests);
    let as_tune =
        |method: Method<'_>| if let Method::ConnectionTune(tune) = method { Some(tune) } else { None };
    let ConnectionTune { frame_max, .. } = call(socket, &mut out, &mut input, as_tune).await?;
    let limits = [frame_max, uri.frame_max].into_iter().filter(|&limit| limit != 0);
    let frame_max = limits.fold(MAX_FRAME_BYTES, u32::min).max(frame::MIN_FRAME_MAX);
    ConnectionTuneOk { channel_max: CHANNEL, frame_max, heartbeat: uri.heartbeat_seconds }.write(&mut out, 0);
    ConnectionOpen { virtual_host: &uri.vhost, ..Default::default() }.write(&mut out, 0);
    call(socket, &mut out, &mut input, |method| matches!(method, Method::ConnectionOpenOk(_)).then_some(()))
        .await?;
    Ok(Opened { server, frame_max, input })
}

fn server_of(
    ConnectionStart { server_properties: properties, .. }: ConnectionStart<'_>,
    purpose: Purpose,
) -> Server {
    let property = |name| text(properties.get(name).and_then(Value::as_text).unwrap_or_default()).into();
    let capabilities = properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
    Server {
        product: property("product"),
        version: property("version"),
        cluster_name: property("cluster_name"),
        takes_link_requests: purpose == Purpose::Link
            && capabilities.get(LINKS_CAPABILITY) == Some(Value::Bool(true)),
    }
}

fn write_login(out: &mut Vec<u8>, uri: &Uri, name: &str, is_link: bool) {
    let capabilities = CAPABILITIES.into_iter().chain(is_link.then_some(LINKS_CAPABILITY));
    let capabilities = TableBuf::of(capabilities.map(|name| (name, Value::Bool(true))));
    let properties = TableBuf::of([
        ("product", Value::text("Leveret")),
        ("version", Value::text(env!("CARGO_PKG_VERSION"))),
        ("connection_name", Value::text(name)),
        ("capabilities", Value::Table(capabilities.as_table())),
    ]);
    let [user, password] = [&uri.user, &uri.password].map(|part| part.as_deref().unwrap_or(b"guest"));
    let (mechanism, response): (&[u8], _) = if uri.logs_in_by_certificate {
        (b"EXTERNAL", Vec::new())
    } else {
        (b"PLAIN", [b"", user, password].join(&0))
    };
    let (client_properties, response) = (properties.as_table(), LongString(&response));
    ConnectionStartOk { client_properties, mechanism, response, locale: b"en_US" }.write(out, 0);
}

/// Sends `out`, and waits for a method, which must be one that `accept` takes.
async fn call<T>(
    socket: &mut Socket,
    out: &mut Vec<u8>,
    input: &mut BytesMut,
    accept: impl FnOnce(Method<'_>) -> Option<T>,
) -> Result<T, Error> {
    socket.write_all(&std::mem::take(out)).await?;
    socket.flush().await?;
    loop {
        let is_other = |_| Error::protocol("check its port, and whether it needs amqps");
        let Some(frame) = Frame::parse(input, MAX_FRAME_BYTES).map_err(is_other)? else {
            if socket.read_buf(input).await? == 0 {
                return Err(Error::SocketClosed);
            }
            continue;
        };
        if frame.kind == frame::TYPE_HEARTBEAT {
            input.advance(frame.wire_size());
            continue;
        }
        let answer = match Method::parse(frame.payload).map_err(Error::protocol)? {
            Method::ConnectionClose(it) => {
                Err(Error::ConnectionClosed { code: it.reply_code, text: text(it.reply_text).into() })
            }
            method => {
                accept(method).ok_or_else(|| Error::protocol(format!("{} is out of place", method.name())))
            }
        };
        input.advance(frame.wire_size());
        return answer;
    }
}
