//! Carrying out one request of the stream protocol.

use leveret_model::{
    Access, Arguments, ConsumerId, Credit, Envelope, Error, Event, Name, OffsetSpec, QueueId, Reply,
    RequestHeader, SessionId, StreamRefusal, StreamReply, StreamRequest, Value,
};

use super::{consumers, publishers};
use crate::enqueue::{events, targets};
use crate::meter::REQUEST_STEPS;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::session::backlog::Wait;
use crate::session::clients::Clients;
use crate::session::{answers, credit, subscribe};
use crate::state::State;
use crate::state::connections::image::ConsumerImage;
use crate::stream::options::{Options, check_reference};
use crate::topology::queues::{OnDelete, OrphanedConsumers};
use crate::topology::streams;

/// What follows the reply to a request.
enum Then {
    Nothing,
    Tell(OrphanedConsumers),
    Begin { id: ConsumerId, start: OffsetSpec, credit: u16, partition: Option<usize> },
}

pub(in crate::session) fn execute(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, header): (SessionId, RequestHeader),
    request: &StreamRequest,
) -> Result<(), Wait> {
    use StreamRequest as Wanted;
    let mut then = Then::Nothing;
    let outcome = match request {
        Wanted::Append { publisher, chunk, sequences } => {
            return publishers::append(clients, &mut state.queues, cx, (at, *publisher), chunk, sequences);
        }
        Wanted::Create { .. } | Wanted::CreateSuperStream { .. } | Wanted::StoreOffset { .. }
            if cx.storage.journal.is_far_behind() =>
        {
            return Err(Wait::Capacity);
        }
        Wanted::Credit { subscription, credit } => subscription_of(clients, at, *subscription).map(|id| {
            consumers::add_credit(clients, &mut state.queues, cx, id, *credit);
            None
        }),
        _ => {
            cx.meter.add(REQUEST_STEPS);
            cx.audit.origin = clients.connection(at.connection).origin();
            let outcome = answer(clients, state, cx, at, request, &mut then);
            cx.audit.origin = Default::default();
            outcome
        }
    };
    if outcome.is_err() {
        answers::before_refusal(clients.connection(at.connection))?;
    }
    if let (Wanted::StoreOffset { stream, .. }, Err(_)) = (request, &outcome) {
        let vhost = state.catalog[clients.connection(at.connection).vhost].name();
        cx.log.count_drops(
            vhost,
            Dropped::StoredOffset,
            &stream[..stream.len().min(u8::MAX.into())],
            1,
            cx.now,
        );
    }
    if let Some(reply) = outcome.unwrap_or_else(|refusal| Some(Reply::Stream(StreamReply::Refused(refusal))))
    {
        let event = Event::Reply { session: at.number, token: header.token, reply };
        clients.send_when_durable(cx, at.connection, event);
    }
    match then {
        Then::Nothing => {}
        Then::Tell(orphaned) => subscribe::cancel_orphaned(clients, cx, orphaned),
        Then::Begin { id, start, credit, partition } => {
            consumers::begin(clients, &mut state.queues, cx, id, start, (Some(credit.into()), partition));
            credit::mark_ready(clients, &mut state.queues, cx, id);
        }
    }
    events::route_pending(state, cx);
    Ok(())
}

fn subscription_of(clients: &mut Clients, at: SessionId, number: u8) -> Result<ConsumerId, StreamRefusal> {
    clients.session(at).subscriptions.get(&number).copied().ok_or(StreamRefusal::NoSubscription)
}

/// Gives `None` for a request that has no reply.
fn answer(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    request: &StreamRequest,
    then: &mut Then,
) -> Result<Option<Reply>, StreamRefusal> {
    use StreamRequest as Wanted;
    let caller = clients.connection(at.connection).caller();
    let reply = |reply| Ok(Some(Reply::Stream(reply)));
    let names = |state: &State, ids: &mut dyn Iterator<Item = QueueId>| {
        let streams = ids.map(|id| &state.queues[id]).filter(|queue| queue.is_stream());
        reply(StreamReply::Names(streams.map(|queue| queue.name().clone()).collect()))
    };
    match request {
        Wanted::Append { .. } | Wanted::Credit { .. } => unreachable!("`execute` carries them out"),
        Wanted::Create { stream, arguments } => _ = streams::create(state, cx, &caller, stream, arguments)?,
        Wanted::Delete(stream) => *then = Then::Tell(streams::delete(state, cx, &caller, stream)?),
        Wanted::CreateSuperStream { name, partitions, arguments } => {
            streams::create_super_stream(state, cx, &caller, name, partitions, arguments)?;
        }
        Wanted::DeleteSuperStream(name) => {
            *then = Then::Tell(streams::delete_super_stream(state, cx, &caller, name)?);
        }
        Wanted::Partitions(name) => {
            let exchange = state.catalog[caller.vhost].existing_exchange(name)?;
            cx.meter.add_each(state.exchanges[exchange].bindings().len());
            return names(state, &mut streams::partitions(state, exchange).into_iter());
        }
        Wanted::Route { super_stream: exchange, routing_key } => {
            let id = state.catalog[caller.vhost].existing_exchange(exchange)?;
            let envelope = Envelope { exchange, routing_key, properties: &[0, 0], ..Envelope::default() };
            let targets = targets::route(state, cx, id, &envelope).map_err(Error::from)?;
            return names(state, &mut targets.queues.iter().copied());
        }
        Wanted::Find(names) => {
            cx.meter.add_each(names.len());
            let vhost = &state.catalog[caller.vhost];
            let is_stream = |name: &Name| vhost.queue(name).is_some_and(|id| state.queues[id].is_stream());
            return reply(StreamReply::Found(names.iter().map(|it| (it.clone(), is_stream(it))).collect()));
        }
        Wanted::Range(stream) => {
            let id = caller.stream_to(state, Access::Read, stream)?;
            return reply(StreamReply::Range(state.queues.stream_mut(id).log.index().range()));
        }
        Wanted::DeclarePublisher { publisher, reference, stream } => {
            publishers::declare(clients, state, cx, (at, *publisher), reference, stream)?;
        }
        Wanted::DeletePublisher(number) => publishers::delete(clients, &mut state.queues, cx, at, *number)?,
        Wanted::QuerySequence { reference, stream } => {
            let id = caller.stream_to(state, Access::Read, stream)?;
            let sequence = state.queues.stream_mut(id).log.references().sequence(reference);
            return reply(StreamReply::Number(sequence.unwrap_or(0)));
        }
        Wanted::StoreOffset { reference, stream, offset } => {
            let id = caller.stream_to(state, Access::Read, stream)?;
            let stream = state.queues.stream_mut(id);
            check_reference(reference)
                .and_then(|()| stream.log.references().check_room_for_offset(reference))?;
            stream.log.set_next_offset(&mut cx.storage.journal, reference, Some(offset.saturating_add(1)));
            return Ok(None);
        }
        Wanted::QueryOffset { reference, stream } => {
            let id = caller.stream_to(state, Access::Read, stream)?;
            let next = state.queues.stream_mut(id).log.references().next_offset(reference);
            let offset = next.and_then(|next| next.checked_sub(1)).ok_or(StreamRefusal::NoOffset)?;
            return reply(StreamReply::Number(offset));
        }
        Wanted::Subscribe { subscription, stream, start, credit, properties } => {
            let stream = caller.stream_to(state, Access::Read, stream)?;
            let id = subscribe(clients, state, cx, (at, *subscription), stream, properties)?;
            let partition = partition_of(state, stream, properties);
            *then = Then::Begin { id, start: *start, credit: *credit, partition };
        }
        Wanted::Unsubscribe(number) => {
            let id = subscription_of(clients, at, *number)?;
            subscribe::end_consumer(clients, state, cx, id, OnDelete::Drop);
        }
        Wanted::ConsumerUpdated { subscription, start } => {
            if let Ok(id) = subscription_of(clients, at, *subscription) {
                consumers::take_answer(clients, &mut state.queues, cx, id, *start);
            }
            return Ok(None);
        }
    }
    Ok(Some(Reply::Done))
}

fn subscribe(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, number): (SessionId, u8),
    queue: QueueId,
    properties: &Arguments,
) -> Result<ConsumerId, StreamRefusal> {
    if subscription_of(clients, at, number).is_ok() {
        return Err(StreamRefusal::SubscriptionExists);
    }
    subscribe::check_quotas(&cx.settings.quotas, 0, clients.consumers.len(), properties)?;
    subscribe::check_not_exclusive(state, queue, false)?;
    let options = Options::of_properties(properties.table());
    if options.is_single_active {
        check_reference(options.name.as_deref().unwrap_or_default())?;
    }
    let image = ConsumerImage {
        tag: format!("stream.subid-{number}").as_str().into(),
        queue,
        no_ack: true,
        exclusive: false,
        credit: Credit::UNLIMITED,
        arguments: properties.clone(),
        subscription: Some(number),
        granted: None,
    };
    Ok(subscribe::begin_consumer(clients, state, cx, at, image))
}

fn partition_of(state: &State, stream: QueueId, properties: &Arguments) -> Option<usize> {
    let name = properties.table().get("super-stream").and_then(Value::as_text)?;
    streams::partitions(state, state.vhost_of(stream).exchange(name)?).iter().position(|&id| id == stream)
}
