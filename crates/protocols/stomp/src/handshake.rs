//! CONNECT: the version, the heartbeats and the login.

use leveret_model::{
    ConnectionRequest, Credentials, Heartbeats, Login, Name, Negotiated, Outbound, SessionRequest, TableBuf,
    Token, Value,
};

use crate::error::ErrorFrame;
use crate::frame::{Frame, parse_number};
use crate::requests::{OPEN_VHOST, Requests, SESSION, header};
use crate::settings::Settings;
use crate::version::Version;
use crate::writer::FrameWriter;

/// The comment is for clients that choose their dialect by this header.
const SERVER: &str = concat!("Leveret/", env!("CARGO_PKG_VERSION"), " (compatible with RabbitMQ/4.2.0)");
const MIN_HEARTBEAT_MS: u64 = 1000;
/// RabbitMQ gives up on a client after two to three.
const MISSED_HEARTBEATS: u64 = 3;

/// What is known of a client before it speaks.
#[derive(Debug, Default)]
pub(crate) struct Transport {
    pub is_websocket: bool,
    /// The user that its certificate stands for.
    pub certified_user: Option<Name>,
}

/// A CONNECT that the engine has still to answer.
#[derive(Debug)]
pub(crate) struct Handshake {
    pub version: Version,
    /// The client has sent no CONNECT, and gets no CONNECTED.
    is_implicit: bool,
    send_interval_ms: u64,
    receive_interval_ms: u64,
    user: Name,
    vhost: Name,
}

/// Whether the first bytes of a frame may yet turn out to be those of a CONNECT.
pub(crate) fn may_be_connect(start: &[u8]) -> bool {
    [&b"CONNECT"[..], b"STOMP"].iter().any(|command| command.starts_with(start) || start.starts_with(command))
}

/// In a cluster, a handshake outlasts a change of leader only while it has no session. So this follows its reply.
pub(crate) fn open_session(requests: &mut Requests<'_>) {
    for request in [SessionRequest::Open, SessionRequest::EnableConfirms] {
        requests.push_with(header(SESSION, Token::default(), false), request);
    }
}

fn bad_connect(detail: impl Into<String>) -> ErrorFrame {
    ErrorFrame::new("Bad CONNECT", detail).closing()
}

impl Handshake {
    /// Makes the requests that open the virtual host. There is no `frame` in an implicit connect.
    pub fn begin(
        frame: Option<&Frame<'_>>,
        transport: &Transport,
        settings: &Settings,
        requests: &mut Requests<'_>,
    ) -> Result<Self, ErrorFrame> {
        let (is_implicit, frame) = (frame.is_none(), frame.unwrap_or(&Frame::BARE_CONNECT));
        let version =
            Version::highest_of(frame.header("accept-version").unwrap_or(b"1.0")).ok_or_else(|| {
                ErrorFrame::new(
                    "Version mismatch",
                    format!("Supported versions are {}\n", Version::SUPPORTED),
                )
            })?;
        let value_of = |name: &str| {
            frame.header(name).map(|it| if version == Version::V1_0 { it.trim_ascii_start() } else { it })
        };
        let (receive_interval_ms, send_interval_ms) = heartbeat_intervals(value_of("heart-beat"))?;
        let login = login(value_of("login"), value_of("passcode"), transport, settings)?;
        let vhost = value_of("host").map_or_else(|| settings.default_vhost.clone(), Name::from);
        let negotiated = Negotiated {
            heartbeat_seconds: (receive_interval_ms / 1000).try_into().unwrap_or(u16::MAX),
            frame_max: settings.max_frame_size.try_into().unwrap_or(u32::MAX),
            session_max: 1,
            minor_version: version.minor(),
            is_websocket: transport.is_websocket,
        };
        let user = login.user.clone();
        requests.push_to_connection(Token::default(), true, ConnectionRequest::LogIn(Box::new(login)));
        requests.push_to_connection(
            OPEN_VHOST,
            true,
            ConnectionRequest::Open { vhost: vhost.clone(), negotiated },
        );
        Ok(Self { version, is_implicit, send_interval_ms, receive_interval_ms, user, vhost })
    }

    pub fn heartbeats(&self) -> Heartbeats {
        Heartbeats {
            is_frame_awaited: false,
            send_ms: self.send_interval_ms,
            timeout_ms: MISSED_HEARTBEATS * self.receive_interval_ms,
        }
    }

    pub fn write_connected(&self, session: &[u8], settings: &Settings, out: &mut Outbound) {
        if self.is_implicit {
            return;
        }
        let mut frame = FrameWriter::begin(out, Version::V1_0, b"CONNECTED\n");
        if !settings.hide_server_info {
            frame.header("server", SERVER);
        }
        frame.header("session", session);
        frame.header("heart-beat", format!("{},{}", self.send_interval_ms, self.receive_interval_ms));
        frame.header("version", self.version.name());
        frame.end();
    }

    pub fn login_refused(&self) -> ErrorFrame {
        bad_connect(format!("Access refused for user '{}'", self.user))
    }

    pub fn vhost_refused(&self) -> ErrorFrame {
        bad_connect(format!("Virtual host '{}' access denied", self.vhost))
    }
}

/// How often the client is to send, and how often the broker.
fn heartbeat_intervals(header: Option<&[u8]>) -> Result<(u64, u64), ErrorFrame> {
    let Some(header) = header else { return Ok((0, 0)) };
    let agreed = |ms: u32| if ms == 0 { 0 } else { u64::from(ms).max(MIN_HEARTBEAT_MS) };
    let mut intervals = header.split(|&byte| byte == b',').map(|ms| parse_number(ms).map(agreed));
    match (intervals.next(), intervals.next(), intervals.next()) {
        (Some(Some(by_client)), Some(Some(by_broker)), None) => Ok((by_client, by_broker)),
        _ => Err(ErrorFrame::bad_value("heart-beat", header, "two numbers of milliseconds")),
    }
}

fn login(
    user: Option<&[u8]>,
    password: Option<&[u8]>,
    transport: &Transport,
    settings: &Settings,
) -> Result<Login, ErrorFrame> {
    let certified = transport.certified_user.as_ref().filter(|_| settings.ssl_cert_login && user.is_none());
    let (user, credentials, mechanism) = if let Some(user) = certified {
        (user.clone(), Credentials::Certificate, "EXTERNAL")
    } else {
        // The default password is not tried for any other user.
        let default = settings.default_login.as_ref().filter(|it| user.is_none_or(|user| *it.user == *user));
        let user = user.or(default.map(|it| &*it.user));
        let password = password.or(default.map(|it| &*it.password));
        let (user, password) =
            user.zip(password).ok_or_else(|| bad_connect("Missing login or passcode header(s)"))?;
        (user.into(), Credentials::Password(password.into()), "PLAIN")
    };
    let client_properties = TableBuf::of([("product", Value::text("STOMP client"))]).as_table().into();
    Ok(Login { client_properties, ..Login::new(user, credentials, mechanism) })
}
