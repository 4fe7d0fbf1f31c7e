//! Committing a transaction. It makes all its publishes and settlements in one batch, or none.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use leveret_model::{
    Error, ExchangeId, Map, Message, Properties, QueueId, SessionId, Set, StoredPublish, TagRange, VhostId,
    receipt_queue_of, text,
};

use super::backlog::{Refusal, Wait};
use super::clients::Clients;
use super::connection::Connection;
use super::publish::RoutedPublish;
use super::session_state::{PublishMode, Transaction};
use super::unacked::Held;
use super::{annotate, leases, publish, reply_to, settle, staging};
use crate::catalog::resource::Resource;
use crate::enqueue::insert::IfFull;
use crate::enqueue::{copies, duplicates, receipts, targets};
use crate::meter::MESSAGE_STEPS;
use crate::queue::settlement;
use crate::queue::settlement::Settlement;
use crate::routing::unroutable::OnUnroutable;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::exchanges::publishable_exchange;

/// A commit cannot be sliced, so its routing may take only this many times the steps of one message.
const MAX_TRANSACTION_ROUTINGS: u64 = 5;

fn failed(resource: Resource<'_>, condition: &str) -> Error {
    resource.unmet(&format!("{condition}, so nothing of the transaction was committed"))
}

/// A failed check closes the session, which undoes the transaction.
pub(super) fn commit(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
) -> Result<(), Refusal> {
    let (vhost, seed) = (clients.connection(at.connection).vhost, routing_seed(clients, at));
    let transaction = clients.session(at).transaction_mut()?;
    transaction.error.take().map_or(Ok(()), Err)?;
    await_capacity(cx, !transaction.publishes.is_empty())?;
    let exchanges =
        check_publishes(state, cx, vhost, &transaction.publishes, seed)?.ok_or(Refusal::Wait(Wait::Key))?;
    transaction.settlements.iter().try_for_each(|(held, how)| check_ack(state, at, held, *how))?;

    let Transaction { publishes, settlements, bytes, .. } = std::mem::take(transaction);
    clients.held_bytes -= bytes;
    place_all(clients, state, cx, at, publishes, exchanges, seed);
    for (delivery, settlement) in settlements {
        settle::settle(clients, state, cx, at, &[delivery], settlement);
    }
    Ok(())
}

/// As `commit`, for a transaction that its protocol has gathered. A failed check changes nothing.
pub(super) fn commit_whole(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    whole: &leveret_model::Transaction,
) -> Result<(), Refusal> {
    await_capacity(cx, !whole.publishes.is_empty())?;
    let (vhost, seed) = (clients.connection(at.connection).vhost, routing_seed(clients, at));
    let publishes = stage_all(clients, state, cx, at, &whole.publishes)?;
    let exchanges = check_publishes(state, cx, vhost, &publishes, seed)?.ok_or(Refusal::Wait(Wait::Key))?;
    let (sessions, mut seen) = (&clients.connection(at.connection).sessions, Set::default());
    for &(number, tag, disposition) in &whole.settlements {
        let held =
            sessions.get(&number).and_then(|it| it.unacked.get(tag)).filter(|_| seen.insert((number, tag)));
        let held = held.ok_or_else(|| Error::invalid(format!("unknown delivery tag {}", tag.0)))?;
        check_ack(state, SessionId { number, ..at }, held, disposition.into())?;
    }

    place_all(clients, state, cx, at, publishes, exchanges, seed);
    for &(number, tag, ref headers) in whole.annotations.iter().filter(|it| seen.contains(&(it.0, it.1))) {
        // As outside a transaction, the outcome holds without them.
        _ = annotate::annotate(clients, state, cx, SessionId { number, ..at }, tag, headers.table());
    }
    for &(number, tag, disposition) in &whole.settlements {
        let (holder, range) = (SessionId { number, ..at }, TagRange::One(tag));
        settle::on_request(clients, state, cx, holder, range, disposition.into()).expect("it has been found");
    }
    Ok(())
}

/// Gives the publishes the checks and the rewrites that they would get one by one in an open transaction.
fn stage_all(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    publishes: &[StoredPublish],
) -> Result<Vec<(Message, bool)>, Refusal> {
    cx.meter.add(MESSAGE_STEPS * publishes.len() as u64);
    publish::gather_questions(clients.connection(at.connection), state, publishes)?;
    let mode = std::mem::replace(&mut clients.session(at).mode, PublishMode::Transacted(Box::default()));
    let outcome = publishes.iter().try_for_each(|it| publish::publish(clients, state, cx, at, &it.publish()));
    let PublishMode::Transacted(staged) = std::mem::replace(&mut clients.session(at).mode, mode) else {
        unreachable!("a publish does not change its session's mode");
    };
    clients.held_bytes -= staged.bytes;
    outcome.map(|()| staged.publishes)
}

/// Whether the caller may publish all that the transaction holds. It goes on after a refusal, so that a backend gets all
/// questions at once.
pub(super) fn permit_staged(state: &State, caller: &Caller, transaction: &Transaction) -> Result<(), Error> {
    let mut outcome = Ok(());
    for (message, _) in &transaction.publishes {
        let envelope = message.envelope();
        let user_id = Properties::trusted(envelope.properties).user_id;
        outcome = outcome
            .and(caller.permit_envelope(state, &envelope))
            .and(user_id.map_or(Ok(()), |claimed| caller.permit_user_id(&state.catalog, claimed)));
    }
    outcome
}

/// The connection has new rights. An open transaction with a publish that they do not allow will fail at its commit.
pub(super) fn fail_unpermitted(connection: &mut Connection, state: &State, cx: &Context) {
    let caller = connection.caller();
    for transaction in connection.sessions.values_mut().filter_map(|session| session.transaction_mut().ok()) {
        cx.meter.add_each(transaction.publishes.len());
        if let Err(refusal) = permit_staged(state, &caller, transaction) {
            transaction.error.get_or_insert(refusal);
        }
    }
}

/// Random exchanges must choose alike in the check, in its repetitions and in the commit.
fn routing_seed(clients: &mut Clients, at: SessionId) -> u64 {
    FixedState::default().hash_one((at, clients.session(at).publishes.received))
}

fn await_capacity(Context { storage, .. }: &Context, has_publishes: bool) -> Result<(), Refusal> {
    let is_behind = storage.is_behind(true) || storage.is_behind(false) || storage.is_far_behind();
    if has_publishes && is_behind { Err(Refusal::Wait(Wait::Capacity)) } else { Ok(()) }
}

/// The publishes have passed `check_publishes`, which has given their exchanges.
fn place_all(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    publishes: Vec<(Message, bool)>,
    exchanges: Vec<ExchangeId>,
    seed: u64,
) {
    for (index, ((message, mandatory), exchange)) in (0..).zip(publishes.into_iter().zip(exchanges)) {
        let envelope = &message.envelope();
        cx.router.reseed(seed.wrapping_add(index));
        let mut targets = targets::route(state, cx, exchange, envelope).unwrap_or_default();
        // The check has looked the keys up. If an earlier copy in this commit has ended a key's window, the index
        // may be asked anew. A commit cannot wait for that, so the key then counts as free.
        _ = duplicates::filter(state, cx, &mut targets, envelope);
        let (stored, targets, if_full) =
            (targets.any_stores(&state.queues, cx, envelope), &targets, IfFull::Accept);
        let routed = RoutedPublish {
            exchange,
            envelope,
            targets,
            stored,
            if_full,
            mandatory,
            nacks_unroutable: false,
        };
        publish::place(clients, state, cx, at, &routed);
    }
}

/// Returns each message's exchange, if all would be confirmed together. `None` while the index is being asked
/// for their keys.
fn check_publishes(
    state: &State,
    cx: &mut Context,
    vhost: VhostId,
    publishes: &[(Message, bool)],
    seed: u64,
) -> Result<Option<Vec<ExchangeId>>, Error> {
    let (vhost, mut exchanges) = (&state.catalog[vhost], Vec::with_capacity(publishes.len()));
    let (mut arriving, mut are_keys_known) = (Map::<QueueId, (u64, u64)>::default(), true);
    let (mut keys, steps_before) = (Set::default(), cx.meter.steps());
    let max_steps = MAX_TRANSACTION_ROUTINGS * u64::from(cx.settings.quotas.max_routing_steps);
    for (index, (message, _)) in (0..).zip(publishes) {
        let envelope = message.envelope();
        let exchange = publishable_exchange(state, vhost.id(), envelope.exchange)?;
        exchanges.push(exchange);
        if receipts::lacks_queue(vhost, &envelope) {
            return Err(failed(
                vhost.queue_resource(receipt_queue_of(&envelope)),
                "is named for a receipt and does not exist",
            ));
        }
        cx.router.reseed(seed.wrapping_add(index));
        let mut targets = targets::route(state, cx, exchange, &envelope)?;
        if envelope.is_stamped {
            // The commit will make this search, so its steps count too.
            copies::delay_queue_among(state, cx, &targets.queues, &envelope);
        }
        if cx.meter.steps() - steps_before > max_steps {
            return Err(Error::invalid(format!(
                "the transaction takes more than {max_steps} routing steps; commit more often"
            )));
        }
        if targets.is_unroutable()
            && targets::on_unroutable(&state.exchanges, cx, exchange) == OnUnroutable::Nack
            && !reply_to::is_reply(&envelope)
        {
            let condition = format!("has no route for '{}'", text(envelope.routing_key));
            return Err(failed(vhost.exchange_resource(envelope.exchange), &condition));
        }
        are_keys_known &= duplicates::filter(state, cx, &mut targets, &envelope).is_ok();
        for &id in targets.queues.iter().filter(|_| are_keys_known) {
            let (queue, (count, bytes)) = (&state.queues[id], arriving.entry(id).or_default());
            // The duplicate of an earlier publish in this transaction takes no room.
            if queue.deduplicator().key_of(&cx.storage, &envelope).is_some_and(|key| !keys.insert(key)) {
                continue;
            }
            (*count, *bytes) = (*count + 1, *bytes + envelope.body.len() as u64);
            if queue.length_limits().refuse(*count, *bytes) {
                return Err(failed(vhost.queue_resource(queue.name()), "is full"));
            }
        }
    }
    Ok(are_keys_known.then_some(exchanges))
}

/// Whoever has been given a timed-out message since may do its work too, so this transaction must not.
fn check_ack(state: &State, at: SessionId, held: &Held, settlement: Settlement) -> Result<(), Error> {
    let queue = state.queues.get(held.queue).filter(|_| held.is_late && settlement == Settlement::Ack);
    let Some(queue) = queue.filter(|it| !settlement::accepts_late(it, held.in_queue(at))) else {
        return Ok(());
    };
    let condition = format!("has taken back the message of delivery {}, which timed out", held.tag.0);
    Err(failed(state.vhost_of(held.queue).queue_resource(queue.name()), &condition))
}

/// It may close the session, if a delivery that is held again has timed out meanwhile.
pub(super) fn roll_back(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
) -> Result<(), Error> {
    let has_settled = !clients.session(at).transaction_mut()?.settlements.is_empty();
    staging::undo(clients, cx, at);
    if has_settled {
        leases::check_timeouts(clients, state, cx, at);
    }
    Ok(())
}
