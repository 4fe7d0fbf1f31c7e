//! The AMQP operations on exchanges, queues and bindings, for callers that have no channel.

use leveret_amqp091::Exception;
use leveret_amqp091::method::{ExchangeDeclare, QueueDeclare};

use super::{check_name, check_short, missing};
use crate::broker::Broker;
use crate::broker::bindings::Link;
use crate::definitions::Role;
use crate::specs::{Actor, BindingSpec, Conditions, ExchangeSpec, Put, QueueSpec};

fn link(spec: &BindingSpec) -> Result<Link<'_>, Exception> {
    check_short("routing key", spec.routing_key.as_bytes())?;
    Ok(Link {
        source: spec.source.as_bytes(),
        destination: spec.destination.as_bytes(),
        kind: spec.destination_kind,
        routing_key: spec.routing_key.as_bytes(),
        arguments: spec.arguments.table(),
    })
}

impl Broker {
    pub fn put_exchange(&mut self, actor: Actor<'_>, spec: &ExchangeSpec) -> Result<Put, Exception> {
        check_short("name of the exchange", spec.name.as_bytes())?;
        let declare = ExchangeDeclare {
            exchange: spec.name.as_bytes(),
            kind: spec.kind.as_bytes(),
            durable: spec.durable,
            auto_delete: spec.auto_delete,
            internal: spec.internal,
            arguments: spec.arguments.table(),
            ..ExchangeDeclare::default()
        };
        self.declare_exchange(&self.caller_for(actor, &spec.vhost)?, declare)
    }

    pub fn remove_exchange(
        &mut self,
        actor: Actor<'_>,
        vhost: &str,
        name: &str,
        conditions: Conditions,
    ) -> Result<(), Exception> {
        let caller = self.caller_for(actor, vhost)?;
        self.existing_exchange(caller.vhost, name.as_bytes())?;
        self.delete_exchange_if(&caller, name.as_bytes(), conditions)
    }

    pub fn put_queue(&mut self, actor: Actor<'_>, spec: &QueueSpec) -> Result<Put, Exception> {
        self.put_queue_as(actor, spec, Role::Ordinary)
    }

    pub(super) fn put_queue_as(
        &mut self,
        actor: Actor<'_>,
        spec: &QueueSpec,
        role: Role,
    ) -> Result<Put, Exception> {
        check_name("queue", spec.name.replace(['\r', '\n'], "").as_bytes())?;
        let declare = QueueDeclare {
            queue: spec.name.as_bytes(),
            durable: spec.durable,
            auto_delete: spec.auto_delete,
            arguments: spec.arguments.table(),
            ..QueueDeclare::default()
        };
        let (id, put) = self.declare_queue(&self.caller_for(actor, &spec.vhost)?, declare, role)?;
        self.touch_queue(id);
        Ok(put)
    }

    /// Returns the number of messages that were ready.
    pub fn remove_queue(
        &mut self,
        actor: Actor<'_>,
        vhost: &str,
        name: &str,
        conditions: Conditions,
    ) -> Result<u64, Exception> {
        let (caller, name) = (self.caller_for(actor, vhost)?, name.as_bytes());
        let deleted = self.delete_queue_if(&caller, name, conditions)?;
        deleted.ok_or_else(|| self.queue_resource(caller.vhost, name).not_found())
    }

    /// Returns the number of messages that went.
    pub fn purge(&mut self, actor: Actor<'_>, vhost: &str, queue: &str) -> Result<u64, Exception> {
        self.purge_queue(&self.caller_for(actor, vhost)?, queue.as_bytes())
    }

    pub fn put_binding(&mut self, actor: Actor<'_>, spec: &BindingSpec) -> Result<Put, Exception> {
        self.bind(&self.caller_for(actor, &spec.vhost)?, link(spec)?)
    }

    pub fn remove_binding(&mut self, actor: Actor<'_>, spec: &BindingSpec) -> Result<(), Exception> {
        let existed = self.unbind(&self.caller_for(actor, &spec.vhost)?, link(spec)?)?;
        existed.then_some(()).ok_or_else(|| missing("binding with key", spec.routing_key.as_bytes()))
    }
}
