//! The HTTP request that opens a WebSocket.

use httparse::{EMPTY_HEADER, Request, Status};
use leveret_model::PROXY_HEADERS;
use tungstenite::handshake::derive_accept_key;

use crate::{Framing, Settings};

/// Browsers send their cookies too.
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
/// Sixteen bytes in Base64.
const KEY_BYTES: usize = 24;

#[derive(Debug, PartialEq, Eq)]
pub struct Upgrade<'a> {
    pub response: String,
    /// The site of the page that has opened it. A browser always sends this, and a script cannot change it.
    pub origin: Option<&'a [u8]>,
    pub host: Option<&'a [u8]>,
    /// A reverse proxy has passed it on.
    pub is_proxied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub response: &'static [u8],
    /// For the log.
    pub cause: &'static str,
}

/// The response has the cause as its body, which ends with the connection.
macro_rules! refusal {
    ($status:literal, $cause:literal $(, $header:literal)*) => {
        Refusal {
            response: concat!(
                "HTTP/1.1 ", $status, "\r\nconnection: close\r\ncontent-type: text/plain\r\n",
                $($header, "\r\n",)* "\r\n", $cause, "\n"
            )
            .as_bytes(),
            cause: $cause,
        }
    };
}

impl Refusal {
    pub const ORIGIN: Self = refusal!("403 Forbidden", "the page's origin is not in allow_origins");
    const NOT_HTTP: Self = refusal!("400 Bad Request", "the client has not sent a WebSocket's handshake");
    const TOO_LARGE: Self =
        refusal!("431 Request Header Fields Too Large", "the WebSocket's handshake is too large");
    const PATH: Self = refusal!("404 Not Found", "the path is not this listener's ws_path");
    const NO_UPGRADE: Self = refusal!(
        "426 Upgrade Required",
        "this port serves only WebSockets of version 13",
        "upgrade: websocket",
        "sec-websocket-version: 13"
    );
    const SUBPROTOCOL: Self =
        refusal!("400 Bad Request", "the client has not offered this listener's subprotocol");
}

/// `bytes` is all that the client has sent, and an upgrade uses all of it. `None` if the request is unfinished.
pub fn read_handshake<'a>(bytes: &'a [u8], settings: &Settings) -> Result<Option<Upgrade<'a>>, Refusal> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    match request.parse(&bytes[..bytes.len().min(MAX_REQUEST_BYTES)]) {
        Ok(Status::Partial) if bytes.len() < MAX_REQUEST_BYTES => return Ok(None),
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => return Err(Refusal::TOO_LARGE),
        // A client must wait for the response.
        Ok(Status::Complete(length)) if length == bytes.len() => {}
        _ => return Err(Refusal::NOT_HTTP),
    }
    let path = request.path.and_then(|target| target.split('?').next()).unwrap_or_default();
    if path.trim_end_matches('/') != settings.path {
        return Err(Refusal::PATH);
    }
    let values = |name: &'static str| {
        request.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value)
    };
    let tokens =
        |name| values(name).flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    let has = |name, token: &str| tokens(name).any(|it| it.eq_ignore_ascii_case(token.as_bytes()));
    let is_upgrade =
        has("connection", "upgrade") && has("upgrade", "websocket") && has("sec-websocket-version", "13");
    if !is_upgrade || request.method != Some("GET") || request.version != Some(1) {
        return Err(Refusal::NO_UPGRADE);
    }
    let key =
        values("sec-websocket-key").next().filter(|key| key.len() == KEY_BYTES).ok_or(Refusal::NOT_HTTP)?;
    let is_offered = |name: &&&str| tokens("sec-websocket-protocol").any(|it| it == name.as_bytes());
    let subprotocol = match settings.subprotocols.iter().find(is_offered) {
        Some(name) => format!("sec-websocket-protocol: {name}\r\n"),
        // The standards of MQTT and AMQP demand one. STOMP's clients often name none.
        None if settings.framing == Framing::Stream => return Err(Refusal::SUBPROTOCOL),
        None => String::new(),
    };
    let response = format!(
        "HTTP/1.1 101 Switching Protocols\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-accept: {}\r\n{subprotocol}\r\n",
        derive_accept_key(key)
    );
    let is_proxied = PROXY_HEADERS.iter().any(|name| values(name).next().is_some());
    Ok(Some(Upgrade { response, origin: values("origin").next(), host: values("host").next(), is_proxied }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: &str = "GET /ws?a=1 HTTP/1.1\r\nHost: mq\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n\
        Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nOrigin: http://app\r\nSec-WebSocket-Protocol: x, old\r\n\
        Sec-WebSocket-Protocol: new\r\nSec-WebSocket-Version: 13\r\n\r\n";

    fn read(request: &str, framing: Framing) -> Result<Option<Upgrade<'_>>, Refusal> {
        let settings =
            Settings { path: "/ws".into(), subprotocols: &["new", "old"], framing, max_frame_bytes: 0 };
        read_handshake(request.as_bytes(), &settings)
    }

    #[test]
    fn the_standards_example_is_accepted_once_it_is_whole() {
        (0..REQUEST.len()).for_each(|end| assert_eq!(read(&REQUEST[..end], Framing::Stream), Ok(None)));
        let Upgrade { response, origin, host, .. } = read(REQUEST, Framing::Stream).unwrap().unwrap();
        assert!(
            response.ends_with("s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\nsec-websocket-protocol: new\r\n\r\n"),
            "{response}"
        );
        assert_eq!((origin, host), (Some(&b"http://app"[..]), Some(&b"mq"[..])));
    }

    #[test]
    fn each_fault_has_its_refusal() {
        let large = format!("Host: {}", "a".repeat(MAX_REQUEST_BYTES));
        for (good, bad, refusal) in [
            ("/ws?", "/wsx?", Refusal::PATH),
            ("GET", "POST", Refusal::NO_UPGRADE),
            ("GET", "\x10", Refusal::NOT_HTTP),
            ("Version: 13", "Version: 8", Refusal::NO_UPGRADE),
            (", Upgrade", "", Refusal::NO_UPGRADE),
            ("ZQ==", "", Refusal::NOT_HTTP),
            ("\r\n\r\n", "\r\n\r\nearly", Refusal::NOT_HTTP),
            ("Protocol", "Other", Refusal::SUBPROTOCOL),
            ("Host: ", &large, Refusal::TOO_LARGE),
        ] {
            assert_eq!(read(&REQUEST.replace(good, bad), Framing::Stream), Err(refusal), "{good}");
        }
    }

    #[test]
    fn stomp_needs_no_subprotocol() {
        let request = REQUEST.replace("Protocol", "Other");
        assert!(!read(&request, Framing::Text).unwrap().unwrap().response.contains("websocket-protocol"));
    }
}
