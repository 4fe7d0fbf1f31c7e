//! Opening a connection: the greeting, the login, the tuning and the virtual host.

use std::net::SocketAddr;

use leveret_amqp::method::{
    ConnectionOpen, ConnectionOpenOk, ConnectionStart, ConnectionStartOk, ConnectionTune, ConnectionTuneOk,
};
use leveret_amqp::{Exception, LongString, ReplyCode, Table, TableBuf, Value, frame};

use super::{Broker, Handled};
use crate::connection::{Capabilities, Connection, Phase};
use crate::gate::Output;
use crate::ids::{ChannelId, ConnectionId};
use crate::name::{Name, text};
use crate::notice::{Ending, Notice};
use crate::timers::Timer;

const MECHANISMS: &str = "PLAIN AMQPLAIN";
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
fn credentials<'a>(mechanism: &[u8], response: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    if mechanism == b"AMQPLAIN" {
        let table = Table::parse(response).ok()?;
        return Some((table.get("LOGIN")?.as_text()?, table.get("PASSWORD")?.as_text()?));
    }
    let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
    Some((parts.next()?, parts.next()?))
}

impl Broker {
    /// A socket has been accepted. Whatever becomes of it, `disconnect` must follow.
    pub fn connect(&mut self, peer: SocketAddr) -> ConnectionId {
        let id = ConnectionId(self.clients.next_id());
        self.clients.connections.insert(id, Box::new(Connection::new(id, peer, self.settings.frame_max)));
        self.timers.fire_by(Timer::Handshake(id), self.now.plus_ms(self.settings.handshake_timeout_ms));
        id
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
        let properties = TableBuf::default()
            .with("capabilities", Value::Table(capabilities.as_table()))
            .with("cluster_name", Value::text(&self.settings.cluster_name))
            .with("copyright", Value::text("The Leveret authors"))
            .with("information", Value::text("Licensed under the Apache License 2.0"))
            .with("platform", Value::text("Rust"))
            .with("product", Value::text("Leveret"))
            .with("version", Value::text(env!("CARGO_PKG_VERSION")));
        let start = ConnectionStart {
            version_major: 0,
            version_minor: 9,
            server_properties: properties.as_table(),
            mechanisms: LongString(MECHANISMS.as_bytes()),
            locales: LongString(b"en_US"),
        };
        self.reply_at_once(ChannelId { connection: id, number: 0 }, start);
    }

    pub(super) fn log_in(&mut self, at: ChannelId, start_ok: ConnectionStartOk<'_>) -> Handled {
        let ConnectionStartOk { client_properties, mechanism, response, .. } = start_ok;
        let capabilities =
            client_properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
        let is_capable = |name| capabilities.get(name) == Some(Value::Bool(true));
        if !MECHANISMS.split(' ').any(|offered| offered.as_bytes() == mechanism) {
            let cause = format!("unknown authentication mechanism '{}'", text(mechanism));
            self.drop_connection(at.connection, Ending::Dropped(cause));
            return Ok(());
        }
        let (user, password) = credentials(mechanism, response.0).unwrap_or_default();
        let connection = self.clients.connection(at.connection);
        let peer = connection.peer;
        connection.user = user[..user.len().min(255)].into();
        connection.client_name =
            client_properties.get("connection_name").and_then(Value::as_text).map(Name::from);
        connection.capabilities = Capabilities {
            cancel_notify: is_capable("consumer_cancel_notify"),
            blocked_notify: is_capable("connection.blocked"),
            qos_reaches_consumers: client_properties.get("product") == Some(Value::text("py-amqp")),
        };
        if let Err(reason) = self.authenticate(user, password, peer) {
            let user = self.clients.connection(at.connection).user.clone();
            self.notices.push(Notice::LoginRefused { peer, user, reason });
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

    /// The reason is for the log. The client is not told which part was wrong.
    fn authenticate(&self, user: &[u8], password: &[u8], peer: SocketAddr) -> Result<(), &'static str> {
        if !self.state.users.get(user).is_some_and(|known| known.password.matches(password)) {
            return Err("the user name or the password is wrong");
        }
        let is_local_only = self.settings.loopback_users.iter().any(|name| name.as_bytes() == user);
        if is_local_only && !peer.ip().to_canonical().is_loopback() {
            return Err("this user may log in only from the broker's own machine (see loopback_users)");
        }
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
        self.clients
            .signals
            .push((at.connection, Output::Tuned { frame_max, heartbeat_seconds: tune_ok.heartbeat }));
        Ok(())
    }

    pub(super) fn open_connection(&mut self, at: ChannelId, open: ConnectionOpen<'_>) -> Handled {
        let Some(&vhost) = self.state.vhost_names.get(open.virtual_host) else {
            return Err(ReplyCode::NotAllowed
                .because(format!("vhost {} not found", text(open.virtual_host)))
                .into());
        };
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

fn login_refused(mechanism: &[u8]) -> Exception {
    let reason = format!(
        "Login was refused using authentication mechanism {}. For details see the broker logfile.",
        text(mechanism)
    );
    ReplyCode::AccessRefused.because(reason)
}
