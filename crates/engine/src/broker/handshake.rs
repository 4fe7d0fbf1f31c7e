//! Opening a connection: the greeting, the login, the tuning and the virtual host.

use std::net::SocketAddr;

use leveret_amqp091::method::{
    ConnectionOpen, ConnectionOpenOk, ConnectionStart, ConnectionStartOk, ConnectionTune, ConnectionTuneOk,
};
use leveret_amqp091::{Exception, LongString, ReplyCode, Table, TableBuf, Value, frame};

use super::{Broker, Handled};
use crate::connection::{Capabilities, Connection, Phase};
use crate::gate::Output;
use crate::ids::{ChannelId, ConnectionId};
use crate::logins::Proof;
use crate::name::{Name, text};
use crate::notice::{Ending, Notice};
use crate::settings::Mechanism;
use crate::timers::Timer;
use crate::views::TlsDetails;

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// The user name and the password in a client's response.
fn credentials(mechanism: Mechanism, response: &[u8]) -> Option<(&[u8], &[u8])> {
    if mechanism == Mechanism::AmqPlain {
        let table = Table::parse(response).ok()?;
        return Some((table.get("LOGIN")?.as_text()?, table.get("PASSWORD")?.as_text()?));
    }
    let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
    Some((parts.next()?, parts.next()?))
}

impl Broker {
    /// A socket has been accepted. Whatever becomes of it, `disconnect` must follow.
    pub fn connect(&mut self, peer: SocketAddr, local: SocketAddr) -> ConnectionId {
        let id = ConnectionId(self.clients.next_id());
        let connection = Connection::new(id, peer, local, self.now, self.settings.frame_max);
        self.clients.connections.insert(id, Box::new(connection));
        self.timers.fire_by(Timer::Handshake(id), self.now.plus_ms(self.settings.handshake_timeout_ms));
        id
    }

    /// The client is told why when it opens a virtual host, which is where clients expect a refusal.
    pub fn turn_away(&mut self, id: ConnectionId, reason: &str) {
        self.clients.connection(id).refusal = Some(reason.into());
    }

    /// The TLS handshake is done. This comes before `greet`.
    pub fn secure(&mut self, id: ConnectionId, details: TlsDetails) {
        self.clients.connection(id).tls = Some(Box::new(details));
    }

    /// The client has sent a protocol header that Leveret speaks.
    pub fn greet(&mut self, id: ConnectionId) {
        let connection = self.clients.connection(id);
        if connection.phase != Phase::Greeting {
            return;
        }
        connection.phase = Phase::LoggingIn;
        let capabilities = CAPABILITIES
            .into_iter()
            .fold(TableBuf::default(), |table, name| table.with(name, Value::Bool(true)));
        let mechanisms = self.settings.mechanisms.iter().map(|it| it.name()).collect::<Vec<_>>().join(" ");
        let properties = TableBuf::default()
            .with("capabilities", Value::Table(capabilities.as_table()))
            .with("cluster_name", Value::text(self.cluster_name()))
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
        self.reply_at_once(ChannelId { connection: id, number: 0 }, start);
    }

    pub(super) fn log_in(&mut self, at: ChannelId, start_ok: ConnectionStartOk<'_>) -> Handled {
        let ConnectionStartOk { client_properties, mechanism, response, .. } = start_ok;
        let capabilities =
            client_properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
        let is_capable = |name| capabilities.get(name) == Some(Value::Bool(true));
        let Some(&mechanism) = self.settings.mechanisms.iter().find(|it| it.name().as_bytes() == mechanism)
        else {
            let cause = format!("unknown authentication mechanism '{}'", text(mechanism));
            self.drop_connection(at.connection, Ending::Dropped(cause));
            return Ok(());
        };
        // Twice, as its name is a copy of a part of them.
        self.clients.add_object(at.connection, 2 * client_properties.as_bytes().len());
        let connection = self.clients.connection(at.connection);
        let (user, proof) = if mechanism == Mechanism::External {
            let name = connection.tls.as_ref().and_then(|tls| tls.login_name.as_deref());
            (name.unwrap_or_default().as_bytes(), Proof::Certificate)
        } else {
            let (user, password) = credentials(mechanism, response.0).unwrap_or_default();
            (user, Proof::Password(password))
        };
        // One byte more than any user's name has, so that cutting it cannot make it match.
        let (peer, user) = (connection.peer, Name::from(&user[..user.len().min(256)]));
        (connection.user, connection.mechanism) = (user.clone(), mechanism);
        connection.client_properties = client_properties.into();
        connection.client_name =
            client_properties.get("connection_name").and_then(Value::as_text).map(Name::from);
        connection.capabilities = Capabilities {
            cancel_notify: is_capable("consumer_cancel_notify"),
            blocked_notify: is_capable("connection.blocked"),
            qos_reaches_consumers: client_properties.get("product") == Some(Value::text("py-amqp")),
        };
        let refusal = self.identify(&user, proof, peer.ip()).err();
        self.logins.get_mut().amqp.count(refusal.is_none());
        if let Some(refusal) = refusal {
            self.notices.push(Notice::LoginRefused { peer, user, reason: refusal.reason() });
            if is_capable("authentication_failure_close") {
                self.send_close(at.connection, &login_refused(mechanism));
            }
            self.hang_up(at.connection);
            return Ok(());
        }
        self.clients.connection(at.connection).phase = Phase::Tuning;
        let (channel_max, frame_max) = (self.settings.channel_max, self.settings.frame_max);
        self.reply_at_once(
            at,
            ConnectionTune { channel_max, frame_max, heartbeat: self.settings.heartbeat_seconds },
        );
        Ok(())
    }

    /// A client that asks for no limit gets the broker's.
    pub(super) fn tune(&mut self, at: ChannelId, tune_ok: ConnectionTuneOk) -> Handled {
        let negotiate = |name: &str, asked: u32, least: u32, most: u32| match asked {
            0 => Ok(most),
            _ if (least..=most).contains(&asked) => Ok(asked),
            _ => Err(ReplyCode::NotAllowed
                .because(format!("negotiated {name} = {asked} is not within {least} to {most}"))),
        };
        let frame_max =
            negotiate("frame_max", tune_ok.frame_max, frame::MIN_FRAME_MAX, self.settings.frame_max)?;
        let channel_max =
            negotiate("channel_max", tune_ok.channel_max.into(), 1, self.settings.channel_max.into())?;
        let connection = self.clients.connection(at.connection);
        (connection.phase, connection.frame_max, connection.channel_max) =
            (Phase::Opening, frame_max, channel_max as u16);
        connection.heartbeat_seconds = tune_ok.heartbeat;
        self.clients
            .signals
            .push((at.connection, Output::Tuned { frame_max, heartbeat_seconds: tune_ok.heartbeat }));
        Ok(())
    }

    pub(super) fn open_connection(&mut self, at: ChannelId, open: ConnectionOpen<'_>) -> Handled {
        let connection = &self.clients.connections[&at.connection];
        if let Some(reason) = &connection.refusal {
            return Err(ReplyCode::NotAllowed.because(format!("connection refused: {reason}")).into());
        }
        let vhost = self.admit_connection(&connection.user, open.virtual_host)?;
        self.vhost_mut(vhost).connections += 1;
        self.clients.usage_of(at.connection).connections += 1;
        self.counts.churn.connections_opened += 1;
        let connection = self.clients.connection(at.connection);
        (connection.phase, connection.vhost) = (Phase::Running, vhost);
        self.notices.push(Notice::Opened {
            peer: connection.peer,
            user: connection.user.clone(),
            vhost: open.virtual_host.into(),
            client_name: connection.client_name.clone(),
        });
        self.timers.cancel(Timer::Handshake(at.connection));
        self.reply_at_once(at, ConnectionOpenOk::default());
        Ok(())
    }
}

fn login_refused(mechanism: Mechanism) -> Exception {
    let reason = format!(
        "Login was refused using authentication mechanism {}. For details see the broker logfile.",
        mechanism.name()
    );
    ReplyCode::AccessRefused.because(reason)
}
