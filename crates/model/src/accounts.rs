//! Users, and what they may do. These types are journalled, so their field numbers never change.

use std::collections::BTreeMap;
use std::net::IpAddr;

use minicbor::{Decode, Encode};

use crate::error::Error;
use crate::external_user::ExternalConsoleLogin;
use crate::name::{Name, text};
use crate::password::PasswordHash;
use crate::pattern::Pattern;
use crate::time::Time;

/// The name and the password of the user that a new data directory has by default.
pub const GUEST: &str = "guest";

pub const MAX_CONNECTIONS: &str = "max-connections";
pub const MAX_CHANNELS: &str = "max-channels";
pub const MAX_QUEUES: &str = "max-queues";

/// By RabbitMQ's names: `max-connections`, and `max-queues` for a virtual host or `max-channels` for a
/// user. A negative value is no limit.
pub type Limits = BTreeMap<String, i64>;

/// The limit, if `count` leaves no room under it.
pub fn limit_reached(limits: &Limits, name: &str, count: usize) -> Option<usize> {
    usize::try_from(*limits.get(name)?).ok().filter(|&limit| count >= limit)
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct User {
    #[n(0)]
    pub name: Name,
    #[n(1)]
    pub password: PasswordHash,
    #[n(2)]
    pub tags: Vec<String>,
    #[cbor(n(3), default)]
    pub limits: Limits,
    /// A repair may have undone its deletion or a change to it. It can log in only from the broker's machine.
    #[cbor(n(4), default)]
    pub is_unaccepted: bool,
}

impl User {
    pub fn is_barred_from(&self, peer: IpAddr) -> bool {
        self.is_unaccepted && !peer.to_canonical().is_loopback()
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Access {
    #[n(0)]
    Configure,
    #[n(1)]
    Write,
    #[n(2)]
    Read,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        }
    }
}

/// The queues and exchanges that a user may touch in one virtual host.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Permission {
    #[n(0)]
    pub vhost: Name,
    #[n(1)]
    pub user: Name,
    #[n(2)]
    pub configure: Pattern,
    #[n(3)]
    pub write: Pattern,
    #[n(4)]
    pub read: Pattern,
}

impl Permission {
    pub fn new(vhost: &str, user: &str, configure: &str, write: &str, read: &str) -> Result<Self, Error> {
        let (configure, write, read) = (Pattern::new(configure)?, Pattern::new(write)?, Pattern::new(read)?);
        Ok(Self { vhost: vhost.into(), user: user.into(), configure, write, read })
    }

    pub fn pattern(&self, access: Access) -> &Pattern {
        match access {
            Access::Configure => &self.configure,
            Access::Write => &self.write,
            Access::Read => &self.read,
        }
    }
}

const CLIENT_ID: &str = "{client_id}";

/// The routing keys that a user may publish with and bind with, at one topic exchange.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct TopicPermission {
    #[n(0)]
    pub vhost: Name,
    #[n(1)]
    pub user: Name,
    #[n(2)]
    pub exchange: Name,
    #[n(3)]
    pub write: Pattern,
    #[n(4)]
    pub read: Pattern,
}

impl TopicPermission {
    /// The patterns may use the variables `{username}`, `{vhost}` and, for MQTT, `{client_id}`.
    pub fn new(vhost: &str, user: &str, exchange: &str, write: &str, read: &str) -> Result<Self, Error> {
        let pattern = |source| Pattern::with_variables(source, &[("{username}", user), ("{vhost}", vhost)]);
        let (write, read) = (pattern(write)?, pattern(read)?);
        Ok(Self { vhost: vhost.into(), user: user.into(), exchange: exchange.into(), write, read })
    }

    fn general(&self, access: Access) -> &Pattern {
        if access == Access::Read { &self.read } else { &self.write }
    }

    /// Whether an MQTT client gets a pattern of its own.
    pub fn is_personal(&self, access: Access) -> bool {
        let source = self.general(access).as_str();
        let has_dots = |(variable, value): (&str, &Name)| value.contains(&b'.') && source.contains(variable);
        source.contains(CLIENT_ID)
            || [("{username}", &self.user), ("{vhost}", &self.vhost)].into_iter().any(has_dots)
    }

    /// For an MQTT client, it may have to be compiled, which is slow. If that fails, the client is permitted no key.
    pub fn pattern(&self, access: Access, client_id: Option<&[u8]>) -> Pattern {
        let general = self.general(access);
        let Some(client_id) = client_id.filter(|_| self.is_personal(access)) else { return general.clone() };
        // With a wildcard as its id, a client could subscribe to the topics of all others.
        if general.as_str().contains(CLIENT_ID) && client_id.iter().any(|byte| b"#+*".contains(byte)) {
            return Pattern::nothing();
        }
        let (user, vhost, client_id) = (text(&self.user), text(&self.vhost), text(client_id));
        let variables = [("{username}", &*user), ("{vhost}", &vhost), (CLIENT_ID, &client_id)];
        // The second key of a topic has `/` for its dots.
        Pattern::with_dots_as(general.as_str(), &variables, "[./]").unwrap_or_else(|_| Pattern::nothing())
    }
}

/// A login to the web console. It holds nothing from which its cookie could be made.
#[derive(Clone, Debug, Encode, Decode)]
pub struct ConsoleLogin {
    #[n(0)]
    pub cookie_digest: Name,
    #[n(1)]
    pub user: Name,
    /// A new password ends it.
    #[n(2)]
    pub password: PasswordHash,
    #[n(3)]
    pub ends: Time,
    #[n(4)]
    pub external: Option<Box<ExternalConsoleLogin>>,
}
