//! Declaring and deleting exchanges.

use leveret_amqp091::method::{ExchangeDeclare, ExchangeDeclareOk, ExchangeDelete, ExchangeDeleteOk};
use leveret_amqp091::{Exception, ReplyCode};

use super::access::Caller;
use super::leases::LEASE_EXCHANGE;
use super::resources::{RESERVED_PREFIX, check_not_default, clean};
use super::{Broker, Handled};
use crate::accounts::Access;
use crate::arguments::{self, check_same};
use crate::definitions::{ExchangeDefinition, ExchangeKind};
use crate::footprint::Footprint;
use crate::ids::{ChannelId, ExchangeId};
use crate::misspelling::Misspelling;
use crate::name::text;
use crate::record::Change;
use crate::routing::consistent_hash;
use crate::routing::delay::DELAYED_TYPE;
use crate::routing::exchange::{ALTERNATE_EXCHANGE, ARGUMENTS};
use crate::specs::{Conditions, Put};

impl Broker {
    pub(super) fn exchange_declare(&mut self, at: ChannelId, declare: ExchangeDeclare<'_>) -> Handled {
        if declare.passive {
            let name = clean(declare.exchange)?;
            check_not_default(&name)?;
            if *name != *LEASE_EXCHANGE {
                self.existing_exchange(self.vhost_of(at), &name)?;
            }
        } else {
            self.declare_exchange(&self.caller(at), declare)?;
        }
        self.reply_unless(declare.no_wait, at, ExchangeDeclareOk {});
        Ok(())
    }

    pub(super) fn declare_exchange(
        &mut self,
        caller: &Caller,
        declare: ExchangeDeclare<'_>,
    ) -> Result<Put, Exception> {
        let ExchangeDeclare { durable, auto_delete, internal, arguments, .. } = declare;
        let (vhost, name) = (caller.vhost, clean(declare.exchange)?);
        check_not_default(&name)?;
        if let Some(id) = self.find_exchange(vhost, &name) {
            // A short redeclaration is compared with arguments that may be long.
            self.meter.add_each(self.state.exchanges[&id].definition.arguments.len());
        }
        let resource = self.exchange_resource(vhost, &name);
        let kind = ExchangeKind::named(declare.kind).ok_or_else(|| {
            ReplyCode::PreconditionFailed.because(format!("unknown exchange type '{}'", text(declare.kind)))
        })?;
        self.permit_exchange(caller, Access::Configure, &name)?;
        let routes_as = kind.routes_as(arguments);
        if routes_as == ExchangeKind::Delayed {
            return Err(arguments::invalid(
                DELAYED_TYPE,
                resource,
                "\"expected direct, fanout, topic, headers, x-consistent-hash or x-random\"",
            ));
        }
        if let Some(id) = self.find_exchange(vhost, &name) {
            let current = &self.state.exchanges[&id].definition;
            check_same("type", resource, kind.name(), current.kind.name())?;
            check_same(DELAYED_TYPE, resource, routes_as.name(), current.routes_as().name())?;
            check_same("durable", resource, durable, current.durable)?;
            check_same("auto_delete", resource, auto_delete, current.auto_delete)?;
            check_same("internal", resource, internal, current.internal)?;
            arguments::check_equivalent(ARGUMENTS, arguments, current.arguments.table(), resource)?;
            return Ok(Put::Existed);
        }
        resource.check_unreserved()?;
        arguments::check(ARGUMENTS, arguments, resource)?;
        consistent_hash::check_arguments(arguments)?;
        self.permit_forwarding(caller, resource, arguments.get(ALTERNATE_EXCHANGE))?;
        let (id, arguments) = (ExchangeId(self.state.next_object()), arguments.into());
        let definition = ExchangeDefinition {
            id,
            vhost,
            name: name.clone(),
            kind,
            durable,
            auto_delete,
            internal,
            arguments,
        };
        self.check_room(
            caller,
            format_args!("declare {resource}"),
            Footprint::of_exchange(&definition),
            declare.arguments,
        )?;
        self.commit(Change::ExchangeDeclared(definition));
        self.govern_exchange(id);
        self.note_misspellings(
            vhost,
            self.state.exchanges[&id].definition.name.clone(),
            Misspelling::in_exchange(declare.arguments),
        );
        if kind == ExchangeKind::Delayed {
            self.add_holder(id);
        }
        Ok(Put::Created)
    }

    pub(super) fn exchange_delete(&mut self, at: ChannelId, delete: ExchangeDelete<'_>) -> Handled {
        let conditions = Conditions { if_unused: delete.if_unused, ..Conditions::default() };
        self.delete_exchange_if(&self.caller(at), &clean(delete.exchange)?, conditions)?;
        self.reply_unless(delete.no_wait, at, ExchangeDeleteOk {});
        Ok(())
    }

    pub(super) fn delete_exchange_if(
        &mut self,
        caller: &Caller,
        name: &[u8],
        conditions: Conditions,
    ) -> Result<(), Exception> {
        let resource = self.exchange_resource(caller.vhost, name);
        check_not_default(name)?;
        if name.starts_with(RESERVED_PREFIX) {
            return Err(
                ReplyCode::AccessRefused.because(format!("deletion of system {resource} not allowed"))
            );
        }
        self.permit_exchange(caller, Access::Configure, name)?;
        if let Some(id) = self.find_exchange(caller.vhost, name) {
            if conditions.if_unused && !self.state.exchanges[&id].bindings().is_empty() {
                return Err(resource.unmet("in use"));
            }
            let sources = self.delete_exchange(id);
            self.auto_delete_exchanges(sources);
        }
        Ok(())
    }

    /// Returns the exchanges that were bound to it.
    fn delete_exchange(&mut self, id: ExchangeId) -> Vec<ExchangeId> {
        let sources = self.state.exchanges[&id].bound_by.iter().map(|binding| binding.source).collect();
        self.remove_holder(id);
        self.commit(Change::ExchangeDeleted(id));
        sources
    }

    /// These exchanges have lost a binding. Deleting one of them may take the last binding of the next.
    pub(super) fn auto_delete_exchanges(&mut self, mut candidates: Vec<ExchangeId>) {
        while let Some(id) = candidates.pop() {
            let exchange = self.state.exchanges.get(&id);
            if exchange
                .is_some_and(|exchange| exchange.definition.auto_delete && exchange.bindings().is_empty())
            {
                candidates.extend(self.delete_exchange(id));
            }
        }
    }
}
