//! Opening a connection: SASL, and the two `open` frames.

use leveret_convert::amqp10::Value;
use leveret_convert::arguments_table;
use leveret_model::{ConnectionRequest, Credentials, Heartbeats, Login, Name, text};

use crate::fault::{FRAME_SIZE_TOO_SMALL, Fault, NOT_ALLOWED};
use crate::settings::{Mechanism, Settings};
use crate::wire::composite::{Composite, write_nulls, write_symbols};
use crate::wire::frame::{Channel, MIN_FRAME_MAX};
use crate::wire::performative::Open;

/// The RabbitMQ whose behaviour Leveret follows. Its clients decide by this which features they use.
const RABBITMQ_VERSION: &str = "4.2.0";
const CAPABILITIES: [&str; 2] = ["LINK_PAIR_V1_0", "ANONYMOUS-RELAY"];
const MIN_IDLE_TIMEOUT_MS: u32 = 1000;
const CHANNEL: Channel = Channel { number: 0, frame_max: MIN_FRAME_MAX };

#[derive(Clone, Copy, Debug)]
pub(crate) enum SaslCode {
    Ok = 0,
    Refused = 1,
    TryLater = 4,
}

pub(crate) fn write_sasl_outcome(out: &mut Vec<u8>, code: SaslCode) {
    CHANNEL.write(out, Composite::SaslOutcome, |fields| fields.value(Value::UByte(code as u8)));
}

/// Who a client is.
#[derive(Debug, Default)]
pub(crate) struct Identity {
    /// The user that its certificate names.
    pub certified_user: Option<String>,
    user: Name,
}

impl Identity {
    fn offered<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = Mechanism> {
        settings.mechanisms.iter().copied().filter(|mechanism| match mechanism {
            Mechanism::Plain => true,
            Mechanism::Anonymous => settings.anonymous_login.is_some(),
            Mechanism::External => self.certified_user.is_some(),
        })
    }

    pub fn write_mechanisms(&self, settings: &Settings, out: &mut Vec<u8>) {
        let names = self.offered(settings).map(Mechanism::name);
        CHANNEL.write(out, Composite::SaslMechanisms, |fields| write_symbols(fields, names));
    }

    /// The error is for the log.
    pub fn log_in(&mut self, settings: &Settings, name: &[u8], response: &[u8]) -> Result<Login, String> {
        let not_offered = || format!("it asked for the mechanism {:.40?}, which is not offered", text(name));
        let mechanism =
            self.offered(settings).find(|it| it.name().as_bytes() == name).ok_or_else(not_offered)?;
        let (user, credentials) = match mechanism {
            Mechanism::Plain => {
                let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
                let (user, password) =
                    parts.next().zip(parts.next()).ok_or("its PLAIN response is malformed")?;
                (user, Credentials::Password(password.into()))
            }
            Mechanism::Anonymous => {
                let login = settings.anonymous_login.as_ref().ok_or_else(not_offered)?;
                (login.user.as_bytes(), Credentials::Password(login.password.as_bytes().into()))
            }
            Mechanism::External => {
                (self.certified_user.as_deref().unwrap_or_default().as_bytes(), Credentials::Certificate)
            }
        };
        self.user = user.into();
        Ok(self.login(mechanism, credentials))
    }

    /// For the same user, on the open connection.
    pub fn with_new_secret(&self, secret: &[u8]) -> Login {
        self.login(Mechanism::Plain, Credentials::Password(secret.into()))
    }

    fn login(&self, mechanism: Mechanism, credentials: Credentials) -> Login {
        Login::new(self.user.clone(), credentials, mechanism.name())
    }
}

/// What the two `open` frames agree on.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub vhost: Name,
    /// Of the broker's frames.
    pub frame_max: u32,
    pub channel_max: u16,
    pub heartbeats: Heartbeats,
}

impl Default for Terms {
    fn default() -> Self {
        let heartbeats = Heartbeats::default();
        Self { vhost: Name::default(), frame_max: MIN_FRAME_MAX, channel_max: 0, heartbeats }
    }
}

impl Terms {
    pub fn agree(settings: &Settings, open: &Open<'_>) -> Result<Self, Fault> {
        let Open { frame_max, idle_timeout_ms, .. } = *open;
        if frame_max < MIN_FRAME_MAX {
            let description =
                format!("max_frame_size ({frame_max}) < minimum maximum frame size ({MIN_FRAME_MAX})");
            return Err(Fault::new(FRAME_SIZE_TOO_SMALL, description));
        }
        if (1..MIN_IDLE_TIMEOUT_MS).contains(&idle_timeout_ms) {
            let description = format!(
                "idle-time-out ({idle_timeout_ms} ms) < minimum idle-time-out ({MIN_IDLE_TIMEOUT_MS} ms)"
            );
            return Err(Fault::new(NOT_ALLOWED, description));
        }
        Ok(Self {
            vhost: open.hostname.strip_prefix(b"vhost:").unwrap_or(settings.default_vhost.as_bytes()).into(),
            frame_max,
            channel_max: open.channel_max.min(settings.session_max_per_connection.saturating_sub(1)),
            // Many clients state their real threshold, and not half of it as they should.
            heartbeats: Heartbeats {
                is_frame_awaited: false,
                send_ms: u64::from(idle_timeout_ms) / 2,
                timeout_ms: u64::from(settings.heartbeat_seconds) * 1000,
            },
        })
    }

    pub fn write_open(&self, settings: &Settings, cluster_name: &str, out: &mut Vec<u8>) {
        let properties = [
            ("node", settings.node.as_str()),
            ("cluster_name", cluster_name),
            ("copyright", "The Leveret authors"),
            ("information", "Licensed under the Apache License 2.0"),
            ("leveret_version", env!("CARGO_PKG_VERSION")),
            ("platform", "Rust"),
            ("product", &settings.product),
            ("version", RABBITMQ_VERSION),
        ];
        CHANNEL.write(out, Composite::Open, |fields| {
            fields.string(cluster_name.as_bytes());
            write_nulls(fields, 1);
            fields.value(Value::UInt(settings.frame_max));
            fields.value(Value::UShort(self.channel_max));
            fields.value(Value::UInt((self.heartbeats.timeout_ms / 2) as u32));
            write_nulls(fields, 2);
            write_symbols(fields, CAPABILITIES);
            write_nulls(fields, 1);
            fields.map(|map| {
                for (name, value) in properties {
                    map.symbol(name.as_bytes());
                    map.string(value.as_bytes());
                }
            });
        });
    }
}

/// A `close` must follow an `open`. This one tells clients to wait for the error.
pub(crate) fn write_failed_open(cluster_name: &str, out: &mut Vec<u8>) {
    CHANNEL.write(out, Composite::Open, |fields| {
        fields.string(cluster_name.as_bytes());
        write_nulls(fields, 8);
        fields.map(|properties| {
            properties.symbol(b"amqp:connection-establishment-failed");
            properties.value(Value::Bool(true));
        });
    });
}

/// Operators see the container's id among the properties, and as the name of a connection that has none of its own.
pub(crate) fn identify(open: &Open<'_>) -> ConnectionRequest {
    let name = open.properties.get("connection_name").and_then(Value::as_text).unwrap_or(open.container_id);
    let container_id = leveret_model::Value::Text(open.container_id);
    ConnectionRequest::Identify {
        client_name: (!name.is_empty()).then(|| name.into()),
        client_properties: arguments_table(open.properties)
            .with("container_id", container_id)
            .as_table()
            .into(),
    }
}
