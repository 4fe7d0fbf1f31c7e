//! Who may do what: logins, permissions and limits. AMQP and HTTP pass the same checks.

use std::net::IpAddr;

use leveret_amqp091::{Exception, ReplyCode, Table, TableBuf, Value};

use super::Broker;
use super::resources::Resource;
use crate::accounts::{self, Access, MAX_CHANNELS, MAX_CONNECTIONS, TopicPermission, User};
use crate::connection::clearance::Clearance;
use crate::definitions::ExchangeKind;
use crate::ids::{ChannelId, ConnectionId, VhostId};
use crate::logins::{LoginRefusal, Proof, Roll};
use crate::message::{DEATHS, MORE_KEYS, UNTRUSTED_DEATH};
use crate::name::{Name, text};
use crate::password::PasswordHash;
use crate::specs::Actor;

/// Who asks for an operation, and where.
#[derive(Clone, Debug)]
pub(super) struct Caller {
    pub vhost: VhostId,
    /// `None` for the operator.
    pub user: Option<Name>,
    pub connection: Option<ConnectionId>,
}

impl Broker {
    pub(super) fn caller(&self, at: ChannelId) -> Caller {
        let connection = &self.clients.connections[&at.connection];
        Caller {
            vhost: connection.vhost,
            user: Some(connection.user.clone()),
            connection: Some(at.connection),
        }
    }

    pub(super) fn caller_for(&self, actor: Actor<'_>, vhost: &str) -> Result<Caller, Exception> {
        let user = match actor {
            Actor::Operator => None,
            Actor::User(user) => Some(Name::from(user)),
        };
        Ok(Caller { vhost: self.existing_vhost(vhost.as_bytes())?.definition.id, user, connection: None })
    }

    /// Checks a login to the management API. The caller logs a refusal.
    pub fn authenticate(&self, user: &[u8], password: &[u8], peer: IpAddr) -> Result<&User, LoginRefusal> {
        let outcome = self.identify(user, Proof::Password(password), peer);
        self.logins.borrow_mut().http.count(outcome.is_ok());
        outcome
    }

    /// The user, if a login that once matched `password` would still be let in from there.
    pub fn readmit(&self, user: &str, password: &PasswordHash, peer: IpAddr) -> Option<&User> {
        let roll = Roll { users: &self.state.users, loopback_users: &self.settings.loopback_users };
        let user = self.user(user).filter(|user| !user.is_barred_from(peer));
        user.filter(|user| user.password == *password && roll.admits_from(&user.name, peer))
    }

    pub(super) fn identify(
        &self,
        name: &[u8],
        proof: Proof<'_>,
        peer: IpAddr,
    ) -> Result<&User, LoginRefusal> {
        let roll = Roll { users: &self.state.users, loopback_users: &self.settings.loopback_users };
        self.logins.borrow_mut().identify(roll, name, proof, peer, self.now)
    }

    /// Returns the virtual host, if the user may open one more connection to it.
    pub(super) fn admit_connection(&self, user: &Name, name: &[u8]) -> Result<VhostId, Exception> {
        let refuse = |reason: String| Err(ReplyCode::NotAllowed.because(reason));
        let Ok(vhost) = self.existing_vhost(name) else {
            return refuse(format!("vhost {} not found", text(name)));
        };
        let refused = format!("access to vhost '{}' refused for user '{user}'", text(name));
        let Some(account) = self.state.users.get(user).filter(|_| vhost.permissions.contains_key(user))
        else {
            return refuse(refused);
        };
        let churn = &self.counts.churn;
        let open = churn.connections_opened - churn.connections_closed;
        if let Some(limit) = self.settings.connection_max.filter(|&limit| open >= limit.into()) {
            return refuse(format!("connection refused: node connection limit ({limit}) is reached"));
        }
        if let Some(limit) = accounts::reached(&vhost.definition.limits, MAX_CONNECTIONS, vhost.connections) {
            return refuse(format!("{refused}: connection limit ({limit}) is reached"));
        }
        let usage = self.clients.usage.get(user).copied().unwrap_or_default();
        if let Some(limit) = accounts::reached(&account.limits, MAX_CONNECTIONS, usage.connections) {
            return refuse(format!(
                "connection refused for user '{user}': user connection limit ({limit}) is reached"
            ));
        }
        Ok(vhost.definition.id)
    }

    pub(super) fn admit_channel(&self, id: ConnectionId) -> Result<(), Exception> {
        let connection = &self.clients.connections[&id];
        let (user, open, max) = (&connection.user, connection.channels.len(), connection.channel_max);
        let limits = &self.state.users[user].limits;
        let on_node = self.counts.churn.channels_opened - self.counts.churn.channels_closed;
        Err(ReplyCode::NotAllowed.because(if open >= max.into() {
            format!("number of channels opened ({open}) has reached the negotiated channel_max ({max})")
        } else if let Some(limit) = accounts::reached(limits, MAX_CHANNELS, self.clients.usage[user].channels)
        {
            format!(
                "number of channels opened for user '{user}' has reached the maximum allowed user limit of \
                 ({limit})"
            )
        } else if let Some(limit) = self.settings.channel_max_per_node.filter(|&limit| on_node >= limit.into()) {
            let node = &self.settings.node_name;
            format!("number of channels opened on node '{node}' has reached the maximum allowed limit of ({limit})")
        } else {
            return Ok(());
        }))
    }

    pub(super) fn permit_queue(&self, caller: &Caller, access: Access, name: &[u8]) -> Result<(), Exception> {
        self.permit(caller, access, name, self.queue_resource(caller.vhost, name))
    }

    pub(super) fn permit_exchange(
        &self,
        caller: &Caller,
        access: Access,
        name: &[u8],
    ) -> Result<(), Exception> {
        let name = if name.is_empty() { b"amq.default" } else { name };
        self.permit(caller, access, name, self.exchange_resource(caller.vhost, name))
    }

    /// A queue or exchange that is declared to pass messages on to `onward` must be allowed to.
    pub(super) fn permit_forwarding(
        &self,
        caller: &Caller,
        from: Resource<'_>,
        onward: Option<Value<'_>>,
    ) -> Result<(), Exception> {
        let Some(onward) = onward.and_then(Value::as_text) else { return Ok(()) };
        self.permit(caller, Access::Read, from.name, from)?;
        self.permit_exchange(caller, Access::Write, onward)
    }

    fn permit(
        &self,
        caller: &Caller,
        access: Access,
        name: &[u8],
        resource: Resource<'_>,
    ) -> Result<(), Exception> {
        let Some(user) = &caller.user else { return Ok(()) };
        let permission = self.state.vhosts[&caller.vhost].permissions.get(user);
        if permission.is_some_and(|permission| permission.pattern(access).permits(name)) {
            return Ok(());
        }
        let reason = format!("{} access to {resource} refused for user '{user}'", access.name());
        Err(ReplyCode::AccessRefused.because(reason))
    }

    fn topic_permission(&self, caller: &Caller, exchange: &[u8]) -> Option<&TopicPermission> {
        self.state.vhosts[&caller.vhost].topic_permissions.get(caller.user.as_ref()?)?.get(exchange)
    }

    /// Any key is allowed at an exchange for which the user has no topic permission.
    pub(super) fn permit_topic(
        &self,
        caller: &Caller,
        access: Access,
        exchange: &[u8],
        key: &[u8],
    ) -> Result<(), Exception> {
        let Some(permission) = self.topic_permission(caller, exchange) else { return Ok(()) };
        let pattern = if access == Access::Read { &permission.read } else { &permission.write };
        let kind = self
            .find_exchange(caller.vhost, exchange)
            .map(|id| self.state.exchanges[&id].definition.routes_as());
        if kind != Some(ExchangeKind::Topic) || pattern.permits(key) {
            return Ok(());
        }
        let (resource, user) = (self.exchange_resource(caller.vhost, exchange), &permission.user);
        let reason = format!(
            "{} access to topic '{}' in {resource} refused for user '{user}'",
            access.name(),
            text(key)
        );
        Err(ReplyCode::AccessRefused.because(reason))
    }

    /// For what shows or takes an exchange's messages whatever their routing keys.
    pub(super) fn permit_all_messages(&self, caller: &Caller, exchange: &[u8]) -> Result<(), Exception> {
        self.permit_exchange(caller, Access::Read, exchange)?;
        let Some(permission) =
            self.topic_permission(caller, exchange).filter(|it| !it.read.permits_everything())
        else {
            return Ok(());
        };
        let (resource, user) = (self.exchange_resource(caller.vhost, exchange), &permission.user);
        Err(ReplyCode::AccessRefused
            .because(format!("read access to all topics in {resource} refused for user '{user}'")))
    }

    pub(super) fn permit_publish(
        &self,
        caller: &Caller,
        exchange: &[u8],
        key: &[u8],
    ) -> Result<(), Exception> {
        self.permit_exchange(caller, Access::Write, exchange)?;
        self.permit_topic(caller, Access::Write, exchange, key)
    }

    /// The keys in `CC` and `BCC` route a message too, so each needs the topic permission.
    pub(super) fn permit_more_keys(
        &self,
        caller: &Caller,
        exchange: &[u8],
        notes: Table<'_>,
    ) -> Result<(), Exception> {
        let keys = notes.get(MORE_KEYS).and_then(Value::as_array).unwrap_or_default();
        keys.texts().try_for_each(|key| self.permit_topic(caller, Access::Write, exchange, key))
    }

    /// A replay sends a message to the queue in its `x-death` header. So that header counts only if its
    /// publisher could have sent it there itself.
    pub(super) fn note_untrusted_death(&self, caller: &Caller, headers: Table<'_>, notes: &mut TableBuf) {
        if headers.get(DEATHS).is_some() && self.permit_exchange(caller, Access::Write, b"").is_err() {
            notes.push(UNTRUSTED_DEATH, Value::Bool(true));
        }
    }

    /// As `permit_publish`, from the connection's earlier verdicts if possible. Returns its virtual host.
    #[inline]
    pub(super) fn clear_publish(
        &mut self,
        at: ChannelId,
        exchange: &[u8],
        key: &[u8],
    ) -> Result<VhostId, Exception> {
        let connection = self.clients.connection(at.connection);
        let clearance = &mut connection.clearance;
        let is_cleared = clearance.epoch == self.state.access_epoch
            && (clearance.unrestricted
                || (clearance.exchanges.get_mut(exchange))
                    .is_some_and(|topics| topics.as_mut().is_none_or(|topics| topics.permits(key))));
        if is_cleared { Ok(connection.vhost) } else { self.renew_clearance(at, exchange, key) }
    }

    #[cold]
    fn renew_clearance(&mut self, at: ChannelId, exchange: &[u8], key: &[u8]) -> Result<VhostId, Exception> {
        let caller = self.caller(at);
        self.permit_publish(&caller, exchange, key)?;
        let topics = self.topic_permission(&caller, exchange).map(|permission| permission.write.clone());
        let (vhost, epoch) = (&self.state.vhosts[&caller.vhost], self.state.access_epoch);
        let connection = self.clients.connection(at.connection);
        if connection.clearance.epoch != epoch {
            let unrestricted = vhost.permissions[&connection.user].write.permits_everything()
                && !vhost.topic_permissions.contains_key(&connection.user);
            connection.clearance = Clearance { epoch, unrestricted, ..Clearance::default() };
        }
        if !connection.clearance.unrestricted {
            connection.clearance.remember(exchange, topics);
        }
        Ok(caller.vhost)
    }

    /// Only an impersonator may sign a message with another's name.
    pub(super) fn permit_user_id(&self, user: &Name, claimed: &[u8]) -> Result<(), Exception> {
        if **user == *claimed || self.state.users.get(user).is_some_and(|user| user.has_tag("impersonator")) {
            return Ok(());
        }
        let reason =
            format!("user_id property set to '{}' but authenticated user was '{user}'", text(claimed));
        Err(ReplyCode::PreconditionFailed.because(reason))
    }
}
