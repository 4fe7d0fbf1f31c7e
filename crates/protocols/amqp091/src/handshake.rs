//! Opening a connection: the greeting, the login and the tuning.

use leveret_model::codec::LongString;
use leveret_model::{Credentials, Error, ErrorKind, Login, Name, Negotiated, Table, TableBuf, Value, text};

use crate::frame;
use crate::links::LINKS_CAPABILITY;
use crate::method::{ConnectionStart, ConnectionStartOk, ConnectionTuneOk, WriteMethod};
use crate::settings::{Mechanism, Settings};

const SERVER_CAPABILITIES: [&str; 10] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
    LINKS_CAPABILITY,
];

/// What a client has said of itself in `connection.start-ok`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Capabilities {
    pub cancel_notify: bool,
    pub blocked_notify: bool,
    pub login_failure_close: bool,
    /// Celery raises its prefetch count while it runs, and expects that to reach the consumers that it has.
    pub qos_reaches_consumers: bool,
    pub is_link: bool,
}

impl Capabilities {
    pub fn of(client_properties: Table<'_>) -> Self {
        let capabilities =
            client_properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
        let has = |name| capabilities.get(name) == Some(Value::Bool(true));
        Self {
            cancel_notify: has("consumer_cancel_notify"),
            blocked_notify: has("connection.blocked"),
            login_failure_close: has("authentication_failure_close"),
            is_link: has(LINKS_CAPABILITY),
            qos_reaches_consumers: client_properties.get("product") == Some(Value::text("py-amqp")),
        }
    }
}

pub(crate) fn write_start(out: &mut Vec<u8>, settings: &Settings, cluster_name: &str) {
    let capabilities = SERVER_CAPABILITIES
        .into_iter()
        .fold(TableBuf::default(), |table, name| table.with(name, Value::Bool(true)));
    let mechanisms = settings.mechanisms.iter().map(|it| it.name()).collect::<Vec<_>>().join(" ");
    let properties = TableBuf::default()
        .with("capabilities", Value::Table(capabilities.as_table()))
        .with("cluster_name", Value::text(cluster_name))
        .with("copyright", Value::text("The Leveret authors"))
        .with("information", Value::text("Licensed under the Apache License 2.0"))
        .with("platform", Value::text("Rust"))
        .with("product", Value::text("Leveret"))
        .with("version", Value::text(env!("CARGO_PKG_VERSION")));
    let start = ConnectionStart {
        version_major: 0,
        version_minor: 9,
        server_properties: properties.as_table(),
        mechanisms: LongString(mechanisms.as_bytes()),
        locales: LongString(b"en_US"),
    };
    start.write(out, 0);
}

/// `certified_user` is the name in the client's certificate. The error is for the log.
pub(crate) fn login(
    settings: &Settings,
    start_ok: ConnectionStartOk<'_>,
    certified_user: Option<&str>,
) -> Result<Login, String> {
    let ConnectionStartOk { client_properties, mechanism, response, .. } = start_ok;
    let Some(&mechanism) = settings.mechanisms.iter().find(|it| it.name().as_bytes() == mechanism) else {
        return Err(format!("unknown authentication mechanism '{}'", text(mechanism)));
    };
    let (user, credentials) = if mechanism == Mechanism::External {
        (certified_user.unwrap_or_default().as_bytes(), Credentials::Certificate)
    } else {
        let (user, password) = user_and_password(mechanism, response.0).unwrap_or_default();
        (user, Credentials::Password(password.into()))
    };
    Ok(Login {
        client_name: client_properties.get("connection_name").and_then(Value::as_text).map(Name::from),
        client_properties: client_properties.into(),
        ..Login::new(user.into(), credentials, mechanism.name())
    })
}

fn user_and_password(mechanism: Mechanism, response: &[u8]) -> Option<(&[u8], &[u8])> {
    if mechanism == Mechanism::AmqPlain {
        let table = Table::parse(response).ok()?;
        return Some((table.get("LOGIN")?.as_text()?, table.get("PASSWORD")?.as_text()?));
    }
    let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
    Some((parts.next()?, parts.next()?))
}

pub(crate) fn login_refused(mechanism: &str) -> Error {
    let reason = format!(
        "Login was refused using authentication mechanism {mechanism}. For details see the broker logfile."
    );
    ErrorKind::AccessRefused.because(reason)
}

/// A client that asks for no limit gets the broker's.
pub(crate) fn negotiate(settings: &Settings, tune_ok: ConnectionTuneOk) -> Result<Negotiated, Error> {
    let agree = |name: &str, asked: u32, least: u32, most: u32| match asked {
        0 => Ok(most),
        _ if (least..=most).contains(&asked) => Ok(asked),
        _ => Err(ErrorKind::NotAllowed
            .because(format!("negotiated {name} = {asked} is not within {least} to {most}"))),
    };
    Ok(Negotiated {
        frame_max: agree("frame_max", tune_ok.frame_max, frame::MIN_FRAME_MAX, settings.frame_max)?,
        session_max: agree("channel_max", tune_ok.channel_max.into(), 1, settings.channel_max.into())? as u16,
        heartbeat_seconds: tune_ok.heartbeat,
        is_websocket: false,
        minor_version: 0,
    })
}
