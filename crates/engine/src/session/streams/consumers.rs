//! What a stream's consumer has beside what any consumer has: its cursor, and its turn among those of its name.

use std::fmt::Display;

use leveret_model::{
    ConsumerId, Credit, Error, ErrorKind, Event, Name, OffsetSpec, SessionId, Subscription, Time,
};

use crate::catalog::arguments::stream::not_for_streams;
use crate::queue::Queue;
use crate::queue::table::Queues;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::session::clients::Clients;
use crate::session::connection::Connection;
use crate::session::consumer::{Consumer, PRIORITY};
use crate::state::connections::SessionChange;
use crate::stream::Stream;
use crate::stream::cursor::{Activity, Cursor, CursorImage};
use crate::stream::options::{self, Options};
use crate::stream::scan::Place;

/// How long a subscription has to answer `Event::ConsumerUpdate`, as in RabbitMQ.
const ANSWER_TIMEOUT_MS: u64 = 60_000;

/// For a consumer that is not of the stream protocol. Returns where it starts.
pub(in crate::session) fn check(
    connection: &Connection,
    number: u16,
    stream: &Stream,
    subscription: &Subscription,
    resource: impl Display,
    now: Time,
) -> Result<OffsetSpec, Error> {
    let (session, arguments) = (&connection.sessions[&number], subscription.arguments.table());
    let unsupported = |reason| Err(ErrorKind::NotImplemented.because(reason));
    if connection.is_local() && connection.link.is_none() {
        return Err(Error::invalid(format!("{resource} is a stream, which has no webhooks")));
    } else if arguments.get(PRIORITY).is_some() {
        return Err(not_for_streams(PRIORITY, resource));
    } else if subscription.has_grants {
        // Its grants bound what it is sent, and its protocol settles what its client does not.
    } else if session.credit != Credit::UNLIMITED {
        return unsupported(format!("{resource} does not support global qos"));
    } else if subscription.no_ack {
        return unsupported(format!("automatic acknowledgement not supported by stream {resource}"));
    } else if session.consumer_credit == Credit::UNLIMITED {
        return Err(Error::invalid(format!("consumer prefetch count is not set for stream {resource}")));
    }
    let start = options::check_arguments(arguments, resource, now)?;
    let name = Options::of_arguments(arguments).name;
    name.map_or(Ok(()), |name| stream.log.references().check_room_for_offset(&name)).map(|()| start)
}

fn options_of(consumer: &Consumer) -> Options {
    let parse = if consumer.subscription.is_some() { Options::of_properties } else { Options::of_arguments };
    parse(consumer.arguments.table())
}

/// Gives a new consumer its cursor. `credit` and `partition` are for a subscription of the stream protocol.
pub(in crate::session) fn begin(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    id: ConsumerId,
    start: OffsetSpec,
    (credit, partition): (Option<u32>, Option<usize>),
) {
    let (options, queue) = (options_of(&clients.consumers[&id]), clients.consumers[&id].queue);
    let (stream, group) = (queues.stream_mut(queue), options.group().cloned());
    let activity = if group.is_some() { Activity::Standby } else { Activity::Active };
    let mut place = Place::of(start, stream.log.index());
    if let (OffsetSpec::Offset(offset), None) = (start, credit) {
        // Over AMQP 0-9-1, RabbitMQ waits for an offset that is still to come.
        place.offset = place.offset.max(offset);
    }
    stream.readers.add(id, Cursor::new(options, CursorImage { start, place, activity, credit, partition }));
    record_cursor(clients, stream, cx, id);
    group.into_iter().for_each(|name| elect(clients, stream, cx, &name));
}

/// For a new leader. `Readers::resume` must follow the last.
pub(in crate::session) fn restore(
    clients: &Clients,
    stream: &mut Stream,
    cx: &mut Context,
    id: ConsumerId,
    image: CursorImage,
) {
    stream.readers.add(id, Cursor::new(options_of(&clients.consumers[&id]), image));
    if matches!(image.activity, Activity::Activating | Activity::Deactivating) {
        await_answer(cx, id);
    }
}

/// Does nothing unless the queue is a stream.
pub(in crate::session) fn end(
    clients: &mut Clients,
    queue: &mut Queue,
    cx: &mut Context,
    at: SessionId,
    id: ConsumerId,
) {
    if let Some(stream) = queue.stream_mut()
        && let Some(name) = stream.readers.remove(id)
    {
        let kept = stream.readers.tracked_name(id).map(|name| SessionChange::NameKept(id, name.clone()));
        clients.record_in(cx, at, kept);
        elect(clients, stream, cx, &name);
    }
}

pub(in crate::session) fn record_cursor(
    clients: &Clients,
    stream: &Stream,
    cx: &mut Context,
    id: ConsumerId,
) {
    let change = std::iter::once_with(|| SessionChange::CursorSet(id, stream.readers.cursor(id).image()));
    clients.record_in(cx, clients.consumers[&id].session, change);
}

fn await_answer(cx: &mut Context, id: ConsumerId) {
    cx.scheduler.timers.fire_by(Timer::ConsumerUpdate(id), cx.now.plus_ms(ANSWER_TIMEOUT_MS));
}

fn elect(clients: &mut Clients, stream: &mut Stream, cx: &mut Context, name: &Name) {
    while let Some(id) = stream.readers.elect(name, &mut stream.log, &mut cx.storage.journal) {
        record_cursor(clients, stream, cx, id);
        if let &Consumer { session: at, subscription: Some(subscription), .. } = &clients.consumers[&id] {
            let is_active = stream.readers.cursor(id).activity == Activity::Activating;
            let event = Event::ConsumerUpdate { session: at.number, subscription, is_active };
            clients.send_when_durable(cx, at.connection, event);
            await_answer(cx, id);
        }
    }
    cx.scheduler.schedule(stream.log.id());
}

/// Does nothing to a consumer that has a prefetch.
pub(in crate::session) fn add_credit(
    clients: &Clients,
    queues: &mut Queues,
    cx: &mut Context,
    id: ConsumerId,
    more: u16,
) {
    let stream = queues.stream_mut(clients.consumers[&id].queue);
    stream.readers.add_credit(id, more.into());
    record_cursor(clients, stream, cx, id);
    cx.scheduler.schedule(stream.log.id());
}

/// An answer that nobody has asked for is ignored.
pub(in crate::session) fn take_answer(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    id: ConsumerId,
    start: Option<OffsetSpec>,
) {
    let stream = queues.stream_mut(clients.consumers[&id].queue);
    if let Some(name) = stream.readers.take_answer(id, &stream.log, start) {
        cx.scheduler.timers.cancel(Timer::ConsumerUpdate(id));
        record_cursor(clients, stream, cx, id);
        elect(clients, stream, cx, &name);
    }
}
