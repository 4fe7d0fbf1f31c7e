//! Declaring and deleting exchanges.

use leveret_amqp::method::{ExchangeDeclare, ExchangeDeclareOk, ExchangeDelete, ExchangeDeleteOk};
use leveret_amqp::{Exception, ReplyCode};

use super::resources::{RESERVED_PREFIX, check_not_default, clean};
use super::{Broker, Handled};
use crate::arguments::{self, Accepts, Argument, Redeclared, check_same};
use crate::definitions::{ExchangeDefinition, ExchangeKind};
use crate::ids::{ChannelId, ExchangeId, VhostId};
use crate::name::text;
use crate::record::Change;
use crate::routing::exchange::ALTERNATE_EXCHANGE;

const ARGUMENTS: &[Argument] = &[Argument {
    name: ALTERNATE_EXCHANGE,
    accepts: Accepts::ExchangeName,
    redeclared: Redeclared::Compared,
}];

impl Broker {
    pub(super) fn exchange_declare(&mut self, at: ChannelId, declare: ExchangeDeclare<'_>) -> Handled {
        let (vhost, name) = (self.vhost_of(at), clean(declare.exchange)?);
        check_not_default(&name)?;
        if declare.passive {
            self.existing_exchange(vhost, &name)?;
        } else {
            self.declare_exchange(vhost, ExchangeDeclare { exchange: &name, ..declare })?;
        }
        self.reply_unless(declare.no_wait, at, ExchangeDeclareOk {});
        Ok(())
    }

    fn declare_exchange(&mut self, vhost: VhostId, declare: ExchangeDeclare<'_>) -> Result<(), Exception> {
        let ExchangeDeclare { exchange: name, durable, auto_delete, internal, arguments, .. } = declare;
        let resource = self.exchange_resource(vhost, name);
        let kind = ExchangeKind::named(declare.kind).ok_or_else(|| {
            ReplyCode::PreconditionFailed.because(format!("unknown exchange type '{}'", text(declare.kind)))
        })?;
        if let Some(id) = self.find_exchange(vhost, name) {
            let current = &self.state.exchanges[&id].definition;
            check_same("type", resource, kind.name(), current.kind.name())?;
            check_same("durable", resource, durable, current.durable)?;
            check_same("auto_delete", resource, auto_delete, current.auto_delete)?;
            check_same("internal", resource, internal, current.internal)?;
            return arguments::check_equivalent(ARGUMENTS, arguments, current.arguments.table(), resource);
        }
        resource.check_unreserved()?;
        arguments::check(ARGUMENTS, arguments, resource)?;
        let (id, name, arguments) = (ExchangeId(self.state.next_object()), name.into(), arguments.into());
        let definition =
            ExchangeDefinition { id, vhost, name, kind, durable, auto_delete, internal, arguments };
        self.commit(Change::ExchangeDeclared(definition));
        Ok(())
    }

    pub(super) fn exchange_delete(&mut self, at: ChannelId, delete: ExchangeDelete<'_>) -> Handled {
        let (vhost, name) = (self.vhost_of(at), clean(delete.exchange)?);
        let resource = self.exchange_resource(vhost, &name);
        check_not_default(&name)?;
        if name.starts_with(RESERVED_PREFIX) {
            return Err(ReplyCode::AccessRefused
                .because(format!("deletion of system {resource} not allowed"))
                .into());
        }
        if let Some(id) = self.find_exchange(vhost, &name) {
            if delete.if_unused && !self.state.exchanges[&id].bindings().is_empty() {
                return Err(resource.unmet("in use").into());
            }
            let sources = self.delete_exchange(id);
            self.auto_delete_exchanges(sources);
        }
        self.reply_unless(delete.no_wait, at, ExchangeDeleteOk {});
        Ok(())
    }

    /// Returns the exchanges that were bound to it.
    fn delete_exchange(&mut self, id: ExchangeId) -> Vec<ExchangeId> {
        let sources = self.state.exchanges[&id].bound_by.iter().map(|binding| binding.source).collect();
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
