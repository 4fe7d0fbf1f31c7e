//! Opening a connection: the peers' properties, the login and the tuning.

use leveret_model::{Arguments, Credentials, Login, Name, Negotiated, Value};

use crate::frame::{Code, FrameWriter};
use crate::settings::{Mechanism, Settings};

/// The RabbitMQ whose behaviour Leveret follows. Clients decide by this which commands they use.
const RABBITMQ_VERSION: &str = "4.2.0";

pub(crate) fn write_server_properties(frame: &mut FrameWriter<'_>, cluster_name: &str) {
    frame.properties(&[
        ("cluster_name", cluster_name),
        ("copyright", "The Leveret authors"),
        ("information", "Licensed under the Apache License 2.0"),
        ("leveret_version", env!("CARGO_PKG_VERSION")),
        ("platform", "Rust"),
        ("product", "Leveret"),
        ("version", RABBITMQ_VERSION),
    ]);
}

/// What a client has said of itself.
#[derive(Debug, Default)]
pub(crate) struct Identity {
    pub properties: Arguments,
    /// The user that its certificate names.
    pub certified_user: Option<String>,
    /// How and as whom it has logged in.
    logged_in: Option<(Mechanism, Name)>,
}

impl Identity {
    pub fn log_in(&mut self, settings: &Settings, mechanism: &[u8], response: &[u8]) -> Result<Login, Code> {
        let offered = settings.mechanisms.iter().find(|it| it.name().as_bytes() == mechanism);
        let mechanism = *offered.ok_or(Code::MechanismNotSupported)?;
        let (user, credentials) = self.credentials(mechanism, response)?;
        self.logged_in = Some((mechanism, user.clone()));
        let client_properties = std::mem::take(&mut self.properties);
        let client_name =
            client_properties.table().get("connection_name").and_then(Value::as_text).map(Name::from);
        Ok(Login { client_name, client_properties, ..Login::new(user, credentials, mechanism.name()) })
    }

    /// A later login may change only the secret.
    pub fn log_in_again(&self, mechanism: &[u8], response: &[u8]) -> Result<Login, Code> {
        let same = self.logged_in.as_ref().filter(|(first, _)| first.name().as_bytes() == mechanism);
        let (mechanism, user) = same.ok_or(Code::CannotChangeMechanism)?;
        let (claimed, credentials) = self.credentials(*mechanism, response)?;
        if claimed != *user {
            return Err(Code::CannotChangeUser);
        }
        Ok(Login::new(claimed, credentials, mechanism.name()))
    }

    fn credentials(&self, mechanism: Mechanism, response: &[u8]) -> Result<(Name, Credentials), Code> {
        if mechanism == Mechanism::External {
            return Ok((self.certified_user.as_deref().unwrap_or_default().into(), Credentials::Certificate));
        }
        let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
        let (user, password) = parts.next().zip(parts.next()).ok_or(Code::SaslError)?;
        Ok((user.into(), Credentials::Password(password.into())))
    }
}

/// A client that asks for no limit on frames, or for a higher one, gets the broker's.
pub(crate) fn negotiate(settings: &Settings, frame_max: u32, heartbeat_seconds: u32) -> Negotiated {
    Negotiated {
        frame_max: if frame_max == 0 { settings.frame_max } else { frame_max.min(settings.frame_max) },
        heartbeat_seconds: heartbeat_seconds.try_into().unwrap_or(u16::MAX),
        session_max: 1,
        is_websocket: false,
        minor_version: 0,
    }
}
