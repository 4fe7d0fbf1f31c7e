//! Creating and deleting streams as the stream protocol does, and super streams.
//!
//! A *super stream* is a direct exchange that is bound to streams, its *partitions*. Clients choose the partition.

use std::collections::BTreeSet;

use leveret_model::{
    Access, Arguments, Binding, BindingRequest, Conditions, Destination, DestinationKind, Error, ErrorKind,
    ExchangeDeclaration, ExchangeId, MAX_QUEUES, Name, Put, QueueDeclaration, QueueId, QueueType, Set,
    StreamRefusal, TableBuf, Value, limit_reached,
};

use super::caller::Caller;
use super::queues::{DeclareAs, OnDelete, OrphanedConsumers, declare_queue, delete_queue, delete_queue_if};
use super::{bindings, exchanges};
use crate::catalog::arguments::queue::QUEUE_TYPE;
use crate::catalog::resource::{check_name, clean_name};
use crate::runtime::Context;
use crate::state::State;

const SUPER_STREAM: &str = "x-super-stream";
const PARTITION_ORDER: &str = "x-stream-partition-order";
/// They are created, and deleted, in one step.
const MAX_PARTITIONS: usize = 1024;

/// A reserved name is a failed precondition in the stream protocol, and not a lack of permission.
fn check_stream_name(state: &State, caller: &Caller, name: &Name) -> Result<(), Error> {
    check_name("stream", &clean_name(name)?)?;
    let unreserved = state.catalog[caller.vhost].queue_resource(name).check_unreserved();
    unreserved.map_err(|error| Error::invalid(error.reason))
}

pub(crate) fn create(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    name: &Name,
    arguments: &Arguments,
) -> Result<QueueId, StreamRefusal> {
    check_stream_name(state, caller, name)?;
    let given = arguments.table().entries().filter(|entry| entry.name != QUEUE_TYPE.as_bytes());
    let arguments = given.collect::<TableBuf>().with(QUEUE_TYPE, Value::text(QueueType::Stream.name()));
    let (name, arguments) = (name.clone(), arguments.as_table().into());
    let declaration =
        QueueDeclaration { name, durable: true, exclusive: false, auto_delete: false, arguments };
    match declare_queue(state, cx, caller, &declaration, DeclareAs::default())? {
        (id, Put::Created) => Ok(id),
        (_, Put::Existed) => Err(StreamRefusal::StreamExists),
    }
}

pub(crate) fn delete(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    name: &Name,
) -> Result<OrphanedConsumers, Error> {
    caller.stream_to(state, Access::Configure, name)?;
    Ok(delete_queue_if(state, cx, caller, name, Conditions::default())?.unwrap_or_default().1)
}

/// Each partition is a stream's name and its binding key. It creates all of them, or nothing.
pub(crate) fn create_super_stream(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    name: &Name,
    partitions: &[(Name, Name)],
    arguments: &Arguments,
) -> Result<(), StreamRefusal> {
    check_super_stream(state, caller, name, partitions)?;
    let flag = TableBuf::of([(SUPER_STREAM, Value::Bool(true))]);
    let exchange = ExchangeDeclaration {
        name: name.clone(),
        kind: "direct".into(),
        durable: true,
        auto_delete: false,
        internal: false,
        arguments: flag.as_table().into(),
    };
    exchanges::declare_exchange(state, cx, caller, &exchange)?;
    let mut created = Vec::new();
    let outcome = partitions.iter().zip(0..).try_for_each(|((stream, key), order)| {
        created.push(create(state, cx, caller, stream, arguments)?);
        let binding = BindingRequest {
            source: name.clone(),
            destination: Some(stream.clone()),
            destination_kind: DestinationKind::Queue,
            routing_key: key.clone(),
            arguments: TableBuf::of([(PARTITION_ORDER, Value::Integer(order))]).as_table().into(),
        };
        bindings::bind(state, cx, caller, &binding).map(drop).map_err(StreamRefusal::from)
    });
    // A bad argument or the node's limits show only now. No client has seen what is undone here.
    if outcome.is_err() {
        created.into_iter().for_each(|id| drop(delete_queue(state, cx, id, OnDelete::Drop)));
        exchanges::delete_exchange_if(state, cx, caller, &clean_name(name)?, false)?;
    }
    outcome
}

fn check_super_stream(
    state: &State,
    caller: &Caller,
    name: &Name,
    partitions: &[(Name, Name)],
) -> Result<(), StreamRefusal> {
    let (catalog, vhost, mut seen) = (&state.catalog, &state.catalog[caller.vhost], Set::default());
    check_stream_name(state, caller, name)?;
    if !(1..=MAX_PARTITIONS).contains(&partitions.len()) {
        return Err(Error::invalid(format!("a super stream has 1 to {MAX_PARTITIONS} partitions")).into());
    }
    [Access::Configure, Access::Read]
        .into_iter()
        .try_for_each(|it| caller.permit_exchange(catalog, it, name))?;
    for (stream, _) in partitions {
        check_stream_name(state, caller, stream)?;
        [Access::Configure, Access::Write]
            .into_iter()
            .try_for_each(|it| caller.permit_queue(catalog, it, stream))?;
        if !seen.insert(stream) {
            return Err(Error::invalid(format!("the partition '{stream}' is named twice")).into());
        }
    }
    if vhost.exchange(&clean_name(name)?).is_some() || seen.iter().any(|stream| vhost.queue(stream).is_some())
    {
        return Err(StreamRefusal::StreamExists);
    }
    let all_but_one = vhost.queues().len() + partitions.len() - 1;
    match limit_reached(&vhost.definition().limits, MAX_QUEUES, all_but_one) {
        Some(limit) => Err(Error::invalid(format!(
            "cannot create super stream '{name}': queue limit in vhost '{}' ({limit}) is reached",
            vhost.name()
        ))
        .into()),
        None => Ok(()),
    }
}

pub(crate) fn delete_super_stream(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    name: &Name,
) -> Result<OrphanedConsumers, Error> {
    caller.permit_exchange(&state.catalog, Access::Configure, name)?;
    let exchange = state.catalog[caller.vhost].existing_exchange(name)?;
    // A stream that is bound without an order may have other uses, and its messages cannot be brought back.
    let ordered = bound_streams(state, exchange).filter(|(binding, _)| order_of(binding).is_some());
    let streams: BTreeSet<_> = ordered.map(|(_, id)| id).collect();
    let is_marked = state.exchanges[exchange].definition().arguments.table().get(SUPER_STREAM).is_some();
    if !is_marked && streams.is_empty() {
        let resource = state.catalog[caller.vhost].exchange_resource(name);
        return Err(ErrorKind::NotFound.because(format!("{resource} is not a super stream")));
    }
    for &id in &streams {
        caller.permit_queue(&state.catalog, Access::Configure, state.queues[id].name())?;
    }
    exchanges::delete_exchange_if(state, cx, caller, name, false)?;
    let mut all = OrphanedConsumers::default();
    for id in streams {
        let OrphanedConsumers { consumers, publishers } = delete_queue(state, cx, id, OnDelete::DropAsAsked);
        all.consumers.extend(consumers);
        all.publishers.extend(publishers);
    }
    Ok(all)
}

fn order_of(binding: &Binding) -> Option<i64> {
    let order = binding.arguments.table().get(PARTITION_ORDER)?;
    order.as_integer().or_else(|| str::from_utf8(order.as_text()?).ok()?.parse().ok())
}

fn bound_streams(state: &State, exchange: ExchangeId) -> impl Iterator<Item = (&Binding, QueueId)> {
    state.exchanges[exchange].bindings().iter().filter_map(|binding| match binding.destination {
        Destination::Queue(id) if state.queues[id].is_stream() => Some((binding, id)),
        _ => None,
    })
}

/// In their order, each once. As in RabbitMQ, streams that are bound without an order come last.
pub(crate) fn partitions(state: &State, exchange: ExchangeId) -> Vec<QueueId> {
    let (mut bound, mut seen): (Vec<_>, Set<_>) = (bound_streams(state, exchange).collect(), Set::default());
    bound.sort_by_cached_key(|(binding, _)| order_of(binding).unwrap_or(i64::MAX));
    bound.into_iter().map(|(_, id)| id).filter(|&id| seen.insert(id)).collect()
}
