//! Finding queues and exchanges by name, and naming them in errors as RabbitMQ does.

use std::fmt;

use leveret_amqp091::{Exception, ReplyCode};

use super::Broker;
use super::access::Caller;

use crate::ids::{ChannelId, ExchangeId, QueueId, VhostId};
use crate::name::{Name, text};
use crate::state::Vhost;

pub(super) const RESERVED_PREFIX: &[u8] = b"amq.";

/// Shows as `queue 'orders' in vhost '/'`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resource<'a> {
    kind: &'static str,
    pub name: &'a [u8],
    vhost: &'a Name,
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} '{}' in vhost '{}'", self.kind, text(self.name), self.vhost)
    }
}

impl Resource<'_> {
    pub fn not_found(self) -> Exception {
        ReplyCode::NotFound.because(format!("no {self}"))
    }

    pub fn unmet(self, condition: &str) -> Exception {
        ReplyCode::PreconditionFailed.because(format!("{self} {condition}"))
    }

    pub fn locked(self) -> Exception {
        ReplyCode::ResourceLocked.because(format!(
            "cannot obtain exclusive access to locked {self}. It could be originally declared on another \
             connection or the exclusive property value does not match that of the original declaration."
        ))
    }

    pub fn check_unreserved(self) -> Result<(), Exception> {
        if !self.name.starts_with(RESERVED_PREFIX) {
            return Ok(());
        }
        let reason = format!("{} name '{}' contains reserved prefix 'amq.*'", self.kind, text(self.name));
        Err(ReplyCode::AccessRefused.because(reason))
    }
}

/// A queue's or exchange's name as RabbitMQ takes it: text, without line breaks.
pub(super) fn clean(name: &[u8]) -> Result<Name, Exception> {
    let name =
        str::from_utf8(name).map_err(|_| ReplyCode::FrameError.because("Malformed UTF-8 in shortstr"))?;
    Ok(name.replace(['\r', '\n'], "").as_str().into())
}

pub(super) fn check_not_default(exchange: &[u8]) -> Result<(), Exception> {
    if exchange.is_empty() {
        return Err(ReplyCode::AccessRefused.because("operation not permitted on the default exchange"));
    }
    Ok(())
}

impl Broker {
    #[inline]
    pub(super) fn vhost_of(&self, channel: ChannelId) -> VhostId {
        self.clients.connections[&channel.connection].vhost
    }

    pub(super) fn vhost_mut(&mut self, id: VhostId) -> &mut Vhost {
        self.state.vhosts.get_mut(&id).expect("a virtual host outlasts its connections and queues")
    }

    pub(super) fn queue_resource<'a>(&'a self, vhost: VhostId, name: &'a [u8]) -> Resource<'a> {
        Resource { kind: "queue", name, vhost: &self.state.vhosts[&vhost].definition.name }
    }

    pub(super) fn exchange_resource<'a>(&'a self, vhost: VhostId, name: &'a [u8]) -> Resource<'a> {
        Resource { kind: "exchange", ..self.queue_resource(vhost, name) }
    }

    #[inline]
    pub(super) fn find_exchange(&self, vhost: VhostId, name: &[u8]) -> Option<ExchangeId> {
        self.state.vhosts[&vhost].exchanges.get(name).copied()
    }

    #[inline]
    pub(super) fn existing_exchange(&self, vhost: VhostId, name: &[u8]) -> Result<ExchangeId, Exception> {
        self.find_exchange(vhost, name).ok_or_else(|| self.exchange_resource(vhost, name).not_found())
    }

    /// Fails if the queue is exclusive to a connection other than the caller's.
    pub(super) fn find_queue(&self, caller: &Caller, name: &[u8]) -> Result<Option<QueueId>, Exception> {
        let Some(&id) = self.state.vhosts[&caller.vhost].queues.get(name) else { return Ok(None) };
        let owner = self.state.queues[&id].owner;
        if owner.is_some() && owner != caller.connection && caller.user.is_some() {
            return Err(self.queue_resource(caller.vhost, name).locked());
        }
        Ok(Some(id))
    }

    pub(super) fn existing_queue(&self, caller: &Caller, name: &[u8]) -> Result<QueueId, Exception> {
        self.find_queue(caller, name)?.ok_or_else(|| self.queue_resource(caller.vhost, name).not_found())
    }

    /// The queue that a channel names in order to take messages from it.
    pub(super) fn readable_queue(&mut self, at: ChannelId, name: &[u8]) -> Result<QueueId, Exception> {
        let (caller, name) = (self.caller(at), self.queue_name(at, name)?);
        self.queue_to_read(&caller, &name)
    }

    /// An empty name means the queue that the channel declared last.
    pub(super) fn queue_name(&mut self, at: ChannelId, name: &[u8]) -> Result<Name, Exception> {
        if !name.is_empty() {
            return clean(name);
        }
        let last = self.clients.channel(at).last_declared_queue.clone();
        last.ok_or_else(|| ReplyCode::NotFound.because("no previously declared queue"))
    }
}
