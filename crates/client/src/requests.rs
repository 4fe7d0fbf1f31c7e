//! The method that stands for each of the model's requests.

use leveret_amqp091::method::{
    BasicAck, BasicCancel, BasicConsume, BasicGet, BasicNack, BasicPublish, BasicQos, ConfirmSelect,
    ExchangeBind, ExchangeDeclare, ExchangeDelete, ExchangeUnbind, LinkClaim, LinkForget, LinkSourceId,
    LinkSync, QueueBind, QueueDeclare, QueueDelete, QueueUnbind,
};
use leveret_amqp091::{LongString, WriteMethod, encode_source_ids, frame};
use leveret_model::{
    BindingRequest, CreditScope, DestinationKind, Disposition, Envelope, LinkRequest, Publish, QueueRef,
    SessionRequest, SourceId, TagRange,
};

use crate::Error;

pub(crate) const CHANNEL: u16 = 1;

fn name_of(queue: &QueueRef) -> &[u8] {
    if let QueueRef::Named(name) = queue { name } else { &[] }
}

/// A longer name would be cut, and so name something else.
fn short(name: &[u8]) -> Result<&[u8], Error> {
    if name.len() > u8::MAX.into() {
        return Err(Error::Unsupported("AMQP 0-9-1 has no room for a name or key of over 255 bytes".into()));
    }
    Ok(name)
}

pub(crate) fn write(out: &mut Vec<u8>, request: &SessionRequest) -> Result<(), Error> {
    use SessionRequest as Wanted;
    match request {
        Wanted::DeclareExchange(it) => ExchangeDeclare {
            exchange: short(&it.name)?,
            kind: &it.kind,
            durable: it.durable,
            auto_delete: it.auto_delete,
            internal: it.internal,
            arguments: it.arguments.table(),
            ..Default::default()
        }
        .write(out, CHANNEL),
        Wanted::FindExchange(name) => {
            ExchangeDeclare { exchange: short(name)?, passive: true, ..Default::default() }
                .write(out, CHANNEL)
        }
        &Wanted::DeleteExchange { ref name, if_unused } => {
            ExchangeDelete { exchange: short(name)?, if_unused, ..Default::default() }.write(out, CHANNEL)
        }
        Wanted::DeclareQueue(it) => QueueDeclare {
            queue: short(&it.name)?,
            durable: it.durable,
            exclusive: it.exclusive,
            auto_delete: it.auto_delete,
            arguments: it.arguments.table(),
            ..Default::default()
        }
        .write(out, CHANNEL),
        Wanted::FindQueue(queue) => {
            QueueDeclare { queue: short(name_of(queue))?, passive: true, ..Default::default() }
                .write(out, CHANNEL)
        }
        Wanted::DeleteQueue(queue, it) => {
            let (queue, if_unused, if_empty) = (short(name_of(queue))?, it.if_unused, it.if_empty);
            QueueDelete { queue, if_unused, if_empty, ..Default::default() }.write(out, CHANNEL)
        }
        Wanted::Bind(binding) => write_binding(out, binding, true)?,
        Wanted::Unbind(binding) => write_binding(out, binding, false)?,
        Wanted::Subscribe(it) => BasicConsume {
            queue: short(name_of(&it.queue))?,
            consumer_tag: it.tag.as_deref().unwrap_or_default(),
            no_ack: it.no_ack,
            exclusive: it.exclusive,
            arguments: it.arguments.table(),
            ..Default::default()
        }
        .write(out, CHANNEL),
        &Wanted::Get { ref queue, no_ack } => {
            BasicGet { ticket: 0, queue: short(name_of(queue))?, no_ack }.write(out, CHANNEL)
        }
        Wanted::Cancel(tag) => BasicCancel { consumer_tag: tag, no_wait: false }.write(out, CHANNEL),
        Wanted::SetCredit(scope, credit) => {
            let global = *scope == CreditScope::Session;
            BasicQos { prefetch_size: 0, prefetch_count: credit.to_prefetch(), global }.write(out, CHANNEL)
        }
        &Wanted::Settle(range, disposition) => write_settlement(out, range, disposition),
        Wanted::EnableConfirms => ConfirmSelect::default().write(out, CHANNEL),
        Wanted::AwaitDurable => LinkSync {}.write(out, CHANNEL),
        Wanted::Link(request) => match &**request {
            LinkRequest::Claim(name) => LinkClaim { name: short(name)? }.write(out, CHANNEL),
            LinkRequest::Forget(ids) => {
                LinkForget { ids: LongString(&encode_source_ids(ids)) }.write(out, CHANNEL)
            }
            other => unreachable!("{other:?} has no method of its own"),
        },
        other => unreachable!("nothing asks another broker for {other:?}"),
    }
    Ok(())
}

fn write_binding(out: &mut Vec<u8>, binding: &BindingRequest, is_wanted: bool) -> Result<(), Error> {
    let (source, destination) =
        (short(&binding.source)?, short(binding.destination.as_deref().unwrap_or_default())?);
    let (routing_key, arguments) = (short(&binding.routing_key)?, binding.arguments.table());
    let (queue, exchange, ticket, no_wait) = (destination, source, 0, false);
    match (binding.destination_kind, is_wanted) {
        (DestinationKind::Queue, true) => {
            QueueBind { ticket, queue, exchange, routing_key, no_wait, arguments }.write(out, CHANNEL)
        }
        (DestinationKind::Queue, false) => {
            QueueUnbind { ticket, queue, exchange, routing_key, arguments }.write(out, CHANNEL)
        }
        (DestinationKind::Exchange, true) => {
            ExchangeBind { ticket, destination, source, routing_key, no_wait, arguments }.write(out, CHANNEL)
        }
        (DestinationKind::Exchange, false) => {
            ExchangeUnbind { ticket, destination, source, routing_key, no_wait, arguments }
                .write(out, CHANNEL)
        }
    }
    Ok(())
}

fn write_settlement(out: &mut Vec<u8>, range: TagRange, disposition: Disposition) {
    let (delivery_tag, multiple) = match range {
        TagRange::One(tag) => (tag.0, false),
        TagRange::Through(tag) => (tag.0, true),
        TagRange::All => (0, true),
    };
    if disposition == Disposition::Accepted {
        return BasicAck { delivery_tag, multiple }.write(out, CHANNEL);
    }
    let requeue = matches!(disposition, Disposition::Failed | Disposition::Released);
    BasicNack { delivery_tag, multiple, requeue }.write(out, CHANNEL)
}

pub(crate) fn write_publish(
    out: &mut Vec<u8>,
    publish: &Publish<'_>,
    id: Option<SourceId>,
    frame_max: u32,
) -> Result<(), Error> {
    let Envelope { exchange, routing_key, properties, body, .. } = publish.envelope;
    let (exchange, routing_key) = (short(exchange)?, short(routing_key)?);
    if properties.len() + frame::CONTENT_HEADER_OVERHEAD > frame_max as usize {
        let bytes = properties.len();
        return Err(Error::Unsupported(format!(
            "{bytes} bytes of properties do not fit frame_max {frame_max}"
        )));
    }
    id.into_iter().for_each(|id| LinkSourceId::from(id).write(out, CHANNEL));
    BasicPublish { exchange, routing_key, mandatory: publish.mandatory, ..Default::default() }
        .write(out, CHANNEL);
    frame::write_content_header(out, CHANNEL, properties, body.len());
    frame::write_body(out, CHANNEL, body, frame_max);
    Ok(())
}
