//! Binding queues and exchanges to exchanges.

use leveret_amqp::method::{
    ExchangeBind, ExchangeBindOk, ExchangeUnbind, ExchangeUnbindOk, QueueBind, QueueBindOk, QueueUnbind,
    QueueUnbindOk,
};
use leveret_amqp::{Exception, Table, TableBuf};

use super::resources::{check_not_default, clean};
use super::{Broker, Handled};
use crate::definitions::{Binding, Destination, ExchangeKind};
use crate::ids::{ChannelId, ExchangeId};
use crate::name::Name;
use crate::record::Change;
use crate::routing::headers;

/// Bindings are the same if their arguments are, in any order and with integers of any width.
fn binding(
    source: ExchangeId,
    destination: Destination,
    routing_key: &[u8],
    arguments: Table<'_>,
) -> Binding {
    let mut entries: Vec<_> = arguments.entries().collect();
    entries.sort_by_key(|entry| entry.name);
    let sorted = entries.iter().fold(TableBuf::default(), |table, entry| table.with(entry.name, entry.value));
    Binding { source, destination, routing_key: routing_key.into(), arguments: sorted.as_table().into() }
}

fn bindable(exchange: &[u8]) -> Result<Name, Exception> {
    let name = clean(exchange)?;
    check_not_default(&name).map(|()| name)
}

impl Broker {
    pub(super) fn queue_bind(&mut self, at: ChannelId, bind: QueueBind<'_>) -> Handled {
        let (queue, key) = self.queue_and_key(at, bind.queue, bind.routing_key)?;
        let source = self.existing_exchange(self.vhost_of(at), &bindable(bind.exchange)?)?;
        let destination = Destination::Queue(self.existing_queue(at, &queue)?);
        self.bind(binding(source, destination, &key, bind.arguments))?;
        self.reply_unless(bind.no_wait, at, QueueBindOk {});
        Ok(())
    }

    pub(super) fn queue_unbind(&mut self, at: ChannelId, unbind: QueueUnbind<'_>) -> Handled {
        let (vhost, (queue, key)) =
            (self.vhost_of(at), self.queue_and_key(at, unbind.queue, unbind.routing_key)?);
        let source = self.find_exchange(vhost, &bindable(unbind.exchange)?);
        if let Some((source, queue)) = source.zip(self.find_queue(vhost, &queue, at.connection)?) {
            self.unbind(binding(source, Destination::Queue(queue), &key, unbind.arguments));
        }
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
        let (vhost, source, destination) =
            (self.vhost_of(at), bindable(bind.source)?, bindable(bind.destination)?);
        let source = self.existing_exchange(vhost, &source)?;
        let destination = Destination::Exchange(self.existing_exchange(vhost, &destination)?);
        self.bind(binding(source, destination, bind.routing_key, bind.arguments))?;
        self.reply_unless(bind.no_wait, at, ExchangeBindOk {});
        Ok(())
    }

    pub(super) fn exchange_unbind(&mut self, at: ChannelId, unbind: ExchangeUnbind<'_>) -> Handled {
        let vhost = self.vhost_of(at);
        let source = self.find_exchange(vhost, &bindable(unbind.source)?);
        if let Some((source, destination)) =
            source.zip(self.find_exchange(vhost, &bindable(unbind.destination)?))
        {
            self.unbind(binding(
                source,
                Destination::Exchange(destination),
                unbind.routing_key,
                unbind.arguments,
            ));
        }
        self.reply_unless(unbind.no_wait, at, ExchangeUnbindOk {});
        Ok(())
    }

    fn bind(&mut self, binding: Binding) -> Result<(), Exception> {
        let source = &self.state.exchanges[&binding.source];
        if source.definition.kind == ExchangeKind::Headers {
            headers::check(binding.arguments.table())?;
        }
        if !source.bindings().contains(&binding) {
            self.commit(Change::Bound(binding));
        }
        Ok(())
    }

    fn unbind(&mut self, binding: Binding) {
        let source = binding.source;
        if self.state.exchanges[&source].bindings().contains(&binding) {
            self.commit(Change::Unbound(binding));
            self.auto_delete_exchanges(vec![source]);
        }
    }
}
