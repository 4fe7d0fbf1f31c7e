//! Binding queues and exchanges to exchanges.

use leveret_amqp091::method::{
    ExchangeBind, ExchangeBindOk, ExchangeUnbind, ExchangeUnbindOk, QueueBind, QueueBindOk, QueueUnbind,
    QueueUnbindOk,
};
use leveret_amqp091::{Exception, Table, TableBuf};

use super::access::Caller;
use super::resources::{check_not_default, clean};
use super::{Broker, Handled};
use crate::accounts::Access;
use crate::definitions::{Binding, Destination, ExchangeKind};
use crate::footprint::Footprint;
use crate::ids::{ChannelId, ExchangeId};
use crate::name::Name;
use crate::record::Change;
use crate::routing::{consistent_hash, headers, random};
use crate::specs::DestinationKind::{Exchange, Queue};
use crate::specs::{DestinationKind, Put};

/// A binding, by the names of its ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link<'a> {
    pub source: &'a [u8],
    pub destination: &'a [u8],
    pub kind: DestinationKind,
    pub routing_key: &'a [u8],
    pub arguments: Table<'a>,
}

impl Link<'_> {
    /// Bindings are the same if their arguments are, in any order and with integers of any width.
    fn between(self, source: ExchangeId, destination: Destination) -> Binding {
        let mut entries: Vec<_> = self.arguments.entries().collect();
        entries.sort_by_key(|entry| entry.name);
        let sorted =
            entries.iter().fold(TableBuf::default(), |table, entry| table.with(entry.name, entry.value));
        Binding {
            source,
            destination,
            routing_key: self.routing_key.into(),
            arguments: sorted.as_table().into(),
        }
    }
}

fn bindable(exchange: &[u8]) -> Result<Name, Exception> {
    let name = clean(exchange)?;
    check_not_default(&name).map(|()| name)
}

impl Broker {
    pub(super) fn queue_bind(&mut self, at: ChannelId, bind: QueueBind<'_>) -> Handled {
        let QueueBind { exchange: source, arguments, .. } = bind;
        let (destination, routing_key) = &self.queue_and_key(at, bind.queue, bind.routing_key)?;
        self.bind(&self.caller(at), Link { source, destination, kind: Queue, routing_key, arguments })?;
        self.reply_unless(bind.no_wait, at, QueueBindOk {});
        Ok(())
    }

    pub(super) fn queue_unbind(&mut self, at: ChannelId, unbind: QueueUnbind<'_>) -> Handled {
        let QueueUnbind { exchange: source, arguments, .. } = unbind;
        let (destination, routing_key) = &self.queue_and_key(at, unbind.queue, unbind.routing_key)?;
        self.unbind(&self.caller(at), Link { source, destination, kind: Queue, routing_key, arguments })?;
        self.reply(at, QueueUnbindOk {});
        Ok(())
    }

    /// If both are empty, the key too stands for the queue that was declared last.
    fn queue_and_key(&mut self, at: ChannelId, queue: &[u8], key: &[u8]) -> Result<(Name, Name), Exception> {
        let name = self.queue_name(at, queue)?;
        let key = if queue.is_empty() && key.is_empty() { name.clone() } else { key.into() };
        Ok((name, key))
    }

    pub(super) fn exchange_bind(&mut self, at: ChannelId, bind: ExchangeBind<'_>) -> Handled {
        let ExchangeBind { source, destination, routing_key, arguments, .. } = bind;
        self.bind(&self.caller(at), Link { source, destination, kind: Exchange, routing_key, arguments })?;
        self.reply_unless(bind.no_wait, at, ExchangeBindOk {});
        Ok(())
    }

    pub(super) fn exchange_unbind(&mut self, at: ChannelId, unbind: ExchangeUnbind<'_>) -> Handled {
        let ExchangeUnbind { source, destination, routing_key, arguments, .. } = unbind;
        self.unbind(&self.caller(at), Link { source, destination, kind: Exchange, routing_key, arguments })?;
        self.reply_unless(unbind.no_wait, at, ExchangeUnbindOk {});
        Ok(())
    }

    /// Returns the names of the source and the destination, if the caller may bind or unbind them.
    fn permit_link(&self, caller: &Caller, link: Link<'_>) -> Result<(Name, Name), Exception> {
        let source = bindable(link.source)?;
        let destination =
            if link.kind == Queue { clean(link.destination)? } else { bindable(link.destination)? };
        match link.kind {
            Queue => self.permit_queue(caller, Access::Write, &destination)?,
            Exchange => self.permit_exchange(caller, Access::Write, &destination)?,
        }
        self.permit_exchange(caller, Access::Read, &source)?;
        self.permit_topic(caller, Access::Read, &source, link.routing_key)?;
        Ok((source, destination))
    }

    pub(super) fn bind(&mut self, caller: &Caller, link: Link<'_>) -> Result<Put, Exception> {
        let (source, destination) = self.permit_link(caller, link)?;
        let source = self.existing_exchange(caller.vhost, &source)?;
        let destination = match link.kind {
            Queue => Destination::Queue(self.existing_queue(caller, &destination)?),
            Exchange => Destination::Exchange(self.existing_exchange(caller.vhost, &destination)?),
        };
        let (binding, source) = (link.between(source, destination), &self.state.exchanges[&source]);
        self.meter.add_each(source.definition.arguments.len());
        match source.definition.routes_as() {
            ExchangeKind::Headers => headers::check(link.arguments)?,
            ExchangeKind::ConsistentHash => consistent_hash::weight(link.routing_key).map(drop)?,
            ExchangeKind::LocalRandom => {
                let queue_type = match destination {
                    Destination::Queue(id) => Some(self.state.queues[&id].definition.kind),
                    Destination::Exchange(_) => None,
                };
                random::check_local(link.routing_key, queue_type)?;
            }
            _ => {}
        }
        let existed = source.bindings().contains(&binding);
        if !existed {
            let action = format_args!("bind to {}", self.exchange_resource(caller.vhost, link.source));
            self.check_room(caller, action, Footprint::of_binding(&binding), link.arguments)?;
            self.commit(Change::Bound(binding));
        }
        Ok(Put::given(existed))
    }

    /// Returns whether there was such a binding.
    pub(super) fn unbind(&mut self, caller: &Caller, link: Link<'_>) -> Result<bool, Exception> {
        let (source, destination) = self.permit_link(caller, link)?;
        let destination = match link.kind {
            Queue => self.find_queue(caller, &destination)?.map(Destination::Queue),
            Exchange => self.find_exchange(caller.vhost, &destination).map(Destination::Exchange),
        };
        let Some((source, destination)) = self.find_exchange(caller.vhost, &source).zip(destination) else {
            return Ok(false);
        };
        let binding = link.between(source, destination);
        let existed = self.state.exchanges[&source].bindings().contains(&binding);
        if existed {
            self.commit(Change::Unbound(binding));
            self.auto_delete_exchanges(vec![source]);
        }
        Ok(existed)
    }
}
