//! From a client's publish to a message that is in its queues, or returned.

use leveret_model::{
    Authorization, BCC, BatchNumber, DEATHS, DIRECT_REPLY_TO, Envelope, Error, ExchangeId, MORE_KEYS,
    Properties, Publish, PublishOutcome, STAMP_HEADER, STAMPS, SessionId, StoredPublish, Value, VhostId,
    is_same_name, names_origin, parse_expiration, receipt_queue, receipt_queue_of,
};

use super::backlog::{Refusal, Wait};
use super::checkout::dispatch;
use super::clients::Clients;
use super::connection::Connection;
use super::leases::LEASE_EXCHANGE;
use super::session_state::{PublishMode, Session};
use super::{alarms, leases, reply_to, staging};
use crate::catalog::vhost::Vhost;
use crate::enqueue::firehose::trace_publish;
use crate::enqueue::insert::IfFull;
use crate::enqueue::put::{end_unroutable, keep_refused_copy};
use crate::enqueue::targets::{Admission, MakeRoom, Targets};
use crate::enqueue::{copies, duplicates, put, receipts, recent_history, targets};
use crate::routing::more_keys::more_keys;
use crate::routing::unroutable::OnUnroutable;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::settings::Settings;
use crate::state::State;
use crate::topology::exchanges::publishable_exchange;

/// Where a routed message has gone.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    /// The queues and requesters that it has reached, with the queues that had its key.
    takers: usize,
    is_kept_as_undelivered: bool,
}

/// A message that has passed all checks, with its queues.
pub(super) struct RoutedPublish<'a> {
    pub exchange: ExchangeId,
    pub envelope: &'a Envelope<'a>,
    pub targets: &'a Targets,
    pub stored: bool,
    pub if_full: IfFull,
    pub mandatory: bool,
    /// The publisher gets a nack if the message reaches no queue.
    pub nacks_unroutable: bool,
}

/// Which of a message's queues take it if some are full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Takers {
    Any,
    /// So the publisher's next attempt doubles it in none.
    AllOrNone,
}

/// What is done with a publish's outcome in a session with confirms. It gets the batch that a confirm must wait for.
pub(super) trait Answer: FnOnce(&mut Clients, &mut Context, PublishOutcome, BatchNumber) {}

impl<F: FnOnce(&mut Clients, &mut Context, PublishOutcome, BatchNumber)> Answer for F {}

#[inline]
pub(super) fn publish(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    publish: &Publish<'_>,
) -> Result<(), Refusal> {
    publish_with(clients, state, cx, at, publish, Takers::Any, |clients, cx, outcome, batch| {
        clients.confirm_publishes(cx, at, 1, publish.envelope.persistent, outcome, batch)
    })
}

#[inline]
pub(super) fn publish_with(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    publish: &Publish<'_>,
    takers: Takers,
    answer: impl Answer,
) -> Result<(), Refusal> {
    let (envelope, connection) = (&publish.envelope, clients.connection(at.connection));
    if envelope.exchange == LEASE_EXCHANGE && !connection.is_local() {
        return Ok(leases::renew(clients, &mut state.queues, cx, at, publish)?);
    }
    if cx.alarms.reason.is_some() && !alarms::admits(connection, cx, envelope) {
        return Err(Refusal::Wait(Wait::Alarm));
    }
    let exchange = permitted_exchange(connection, state, at.number, envelope)?;
    let session = connection.session(at.number);
    if session.is_refusing {
        answer(clients, cx, PublishOutcome::Refused, BatchNumber::default());
        return Ok(());
    }
    if publish.is_plain && !session.may_publish_copy() && !cx.settings.interceptors.any() {
        let mode = ConfirmMode::of(session, takers);
        return accept(clients, state, cx, at, exchange, publish, (mode, answer));
    }
    check_and_accept(clients, state, cx, at, publish, takers, answer)
}

/// Stages a publish of the open transaction, as an earlier leader has. No alarm holds it up, since its client has
/// sent it long before, and the requests behind it have been carried out.
pub(super) fn stage_again(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    publish: &Publish<'_>,
) -> Result<(), Refusal> {
    let connection = clients.connection(at.connection);
    let is_in_transaction = connection.sessions.get(&at.number).is_some_and(|it| it.transaction().is_some());
    if !is_in_transaction || publish.envelope.exchange == LEASE_EXCHANGE {
        return Ok(());
    }
    // The request cannot wait for a backend, which has allowed it already. Only whether its headers may be trusted is
    // not known, and without that the commit fails.
    let headers = publish.envelope.headers();
    let is_decided = headers.get(DEATHS).is_none() && !names_origin(headers);
    let asking = connection.authorization.take_if(|it| it.asks_backend() && is_decided);
    if let Some(asking) = &asking {
        (connection.authorization, connection.permissions) =
            (Some(asking.unrestricted()), Default::default());
    }
    let outcome = match permitted_exchange(connection, state, at.number, &publish.envelope) {
        Ok(_) => check_and_accept(clients, state, cx, at, publish, Takers::Any, |_, _, _, _| ()),
        Err(error) => Err(error.into()),
    };
    let connection = clients.connection(at.connection);
    if asking.is_some() {
        (connection.authorization, connection.permissions) = (asking, Default::default());
    }
    match connection.authorization.as_ref().filter(|it| it.lacks_answers()) {
        Some(authorization) => {
            authorization.drop_questions();
            Err(Error::invalid("the cluster's leader has changed during the transaction").into())
        }
        None => outcome,
    }
}

/// Notes all that a backend must be asked about these publishes, so that one wait serves them all.
pub(super) fn gather_questions(
    connection: &Connection,
    state: &State,
    publishes: &[StoredPublish],
) -> Result<(), Refusal> {
    if !connection.authorization.as_ref().is_some_and(Authorization::asks_backend) {
        return Ok(());
    }
    let caller = connection.caller();
    for envelope in
        publishes.iter().map(|it| it.message.envelope()).filter(|it| it.exchange != LEASE_EXCHANGE)
    {
        _ = caller.permit_publish(state, envelope.exchange, envelope.routing_key);
    }
    if caller.lacks_answers() { Err(Refusal::Wait(Wait::Permission)) } else { Ok(()) }
}

/// The message's exchange, which the session remembers as its last.
#[inline(always)]
pub(super) fn permitted_exchange(
    connection: &mut Connection,
    state: &State,
    number: u16,
    envelope: &Envelope<'_>,
) -> Result<ExchangeId, Error> {
    permit(connection, state, envelope.exchange, envelope.routing_key)?;
    if !envelope.annotations.is_empty() {
        permit_more_keys(connection, state, envelope)?;
    }
    let (vhost, session) = (connection.vhost, connection.session(number));
    let last = state.exchanges.get(session.last_exchange);
    if !last.is_some_and(|last| is_same_name(&last.definition().name, envelope.exchange)) {
        session.last_exchange = publishable_exchange(state, vhost, envelope.exchange)?;
    }
    Ok(session.last_exchange)
}

#[inline]
fn permit(connection: &mut Connection, state: &State, exchange: &[u8], key: &[u8]) -> Result<(), Error> {
    if connection.permissions.permits(&state.catalog, exchange, key) {
        return Ok(());
    }
    let caller = connection.caller();
    connection.permissions.check(state, &caller, exchange, key)
}

/// Those that the protocol has added, such as the second key of an MQTT topic with dots.
#[inline(never)]
fn permit_more_keys(
    connection: &mut Connection,
    state: &State,
    envelope: &Envelope<'_>,
) -> Result<(), Error> {
    let keys = envelope.array_annotation(MORE_KEYS).unwrap_or_default();
    keys.texts().try_for_each(|key| permit(connection, state, envelope.exchange, key))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ConfirmMode {
    None,
    Confirm(Takers),
    Commit,
}

impl ConfirmMode {
    #[inline]
    fn of(session: &Session, takers: Takers) -> Self {
        match session.mode {
            PublishMode::Unconfirmed => Self::None,
            PublishMode::Confirmed { .. } => Self::Confirm(takers),
            PublishMode::Transacted(_) => Self::Commit,
        }
    }
}

/// For a message whose properties need permission checks, annotations or a rewrite.
#[inline(never)]
fn check_and_accept(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    publish: &Publish<'_>,
    takers: Takers,
    answer: impl Answer,
) -> Result<(), Refusal> {
    let (connection, properties) =
        (clients.connection(at.connection), Properties::trusted(publish.envelope.properties));
    let (caller, headers) = (connection.caller(), properties.headers.unwrap_or_default());
    properties.user_id.map_or(Ok(()), |claimed| caller.permit_user_id(&state.catalog, claimed))?;
    properties.expiration.map(parse_expiration).transpose()?;
    let receipt_queue = receipt_queue(headers)?;
    receipt_queue.map_or(Ok(()), |queue| permit(connection, state, b"", queue))?;
    let (owes_receipt, is_stamped) = (receipt_queue.is_some(), headers.get(STAMP_HEADER).is_some());
    let envelope = Envelope { owes_receipt, is_stamped, ..publish.envelope };
    let (session, more_keys) =
        (connection.session(at.number), more_keys(properties.headers, &cx.settings.quotas)?);
    let (exchange, mode) = (session.last_exchange, ConfirmMode::of(session, takers));
    let (has_deaths, asks_for_reply) =
        (headers.get(DEATHS).is_some(), properties.reply_to == Some(DIRECT_REPLY_TO.as_bytes()));
    let may_be_copy = is_stamped || session.may_publish_copy();
    if !(may_be_copy
        || has_deaths
        || names_origin(headers)
        || asks_for_reply
        || more_keys.is_some()
        || cx.settings.interceptors.any())
    {
        return accept(clients, state, cx, at, exchange, &Publish { envelope, ..*publish }, (mode, answer));
    }

    let mut annotations = more_keys.unwrap_or_default();
    caller.permit_more_keys(state, envelope.exchange, annotations.as_table())?;
    if annotations.as_table().is_empty() {
        // It may have MQTT's second key, which `permitted_exchange` has checked.
        annotations = envelope.annotations.to_buf();
    }
    caller.note_untrusted_origin(&state.catalog, headers, &mut annotations);
    if caller.lacks_answers() {
        return Err(Refusal::Wait(Wait::Permission));
    }
    let held_original = || {
        copies::stamps_of_held_original(&state.queues, &cx.storage, at, session.tracking_queues(), &envelope)
    };
    let stamps = session.may_publish_copy().then(held_original).flatten();
    stamps.iter().for_each(|stamps| annotations.push(STAMPS, Value::text(stamps)));
    let address = asks_for_reply.then(|| reply_to::address_of(session)).transpose()?;
    let rewritten =
        Properties { reply_to: address.as_deref().or(properties.reply_to), ..properties }.encode_without(BCC);
    let Settings { interceptors, node_name, max_properties_bytes, .. } = &cx.settings;
    let properties = &interceptors.apply(rewritten, node_name, cx.now, *max_properties_bytes);
    let is_stamped = is_stamped || stamps.is_some();
    let mut envelope = Envelope { properties, annotations: annotations.as_table(), is_stamped, ..envelope };
    envelope.persistent = envelope.persistent
        || (is_stamped && copies::is_copy_of_stored(&state.queues, &cx.storage, &envelope));
    accept(clients, state, cx, at, exchange, &Publish { envelope, ..*publish }, (mode, answer))
}

#[inline]
fn accept(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    exchange: ExchangeId,
    publish: &Publish<'_>,
    (mode, answer): (ConfirmMode, impl Answer),
) -> Result<(), Refusal> {
    let (envelope, mandatory) = (&publish.envelope, publish.mandatory);
    if mode == ConfirmMode::Commit {
        return Ok(staging::stage(clients, cx, at, envelope, mandatory)?);
    }
    let has_confirms = mode != ConfirmMode::None;
    let vhost = |state: &State| state.exchanges[exchange].definition().vhost;
    // Without confirms nobody would hear of a refusal, so it is the receipt that ends as undelivered.
    if envelope.owes_receipt && has_confirms && receipts::lacks_queue(&state.catalog[vhost(state)], envelope)
    {
        refuse_without_receipt_queue(clients, &state.catalog[vhost(state)], cx, at, publish);
        answer(clients, cx, PublishOutcome::NoReceiptQueue, BatchNumber::default());
        return Ok(());
    }
    let mut targets = targets::route(state, cx, exchange, envelope).map_err(Error::from)?;
    let make_room: MakeRoom<'_> = &mut |state, cx, full| _ = dispatch(clients, state, cx, full);
    let mut admission = targets.admission(state, cx, envelope, make_room);
    if admission.writes_index {
        duplicates::filter(state, cx, &mut targets, envelope).map_err(|_| Refusal::Wait(Wait::Key))?;
        if !targets.duplicates.is_empty() {
            admission = Admission { writes_index: true, ..targets.admission(state, cx, envelope, make_room) };
        }
    }
    let (is_unroutable, is_remembered) = (targets.is_unroutable(), !targets.histories.is_empty());
    if admission.must_wait(&cx.storage, envelope)
        || (is_unroutable && cx.storage.is_behind(envelope.persistent))
        || (is_remembered && cx.storage.is_behind(true))
    {
        return Err(Refusal::Wait(Wait::Capacity));
    }
    if admission.refused && mode == ConfirmMode::Confirm(Takers::AllOrNone) {
        clients.session(at).publishes.received += 1;
        answer(clients, cx, PublishOutcome::QueueFull, BatchNumber::default());
        return Ok(());
    }
    // A consumer that waits for no confirm acks the original whatever has become of its copy.
    if admission.refused
        && envelope.is_stamped
        && (!has_confirms || clients.connection(at.connection).details.protocol.confirms_unasked())
    {
        keep_refused_copy(state, cx, vhost(state), &targets, envelope);
    }
    let nacks_unroutable = is_unroutable
        && has_confirms
        && targets::on_unroutable(&state.exchanges, cx, exchange) == OnUnroutable::Nack;
    let (stored, if_full) = (admission.stored, IfFull::Refuse);
    let routed =
        RoutedPublish { exchange, envelope, targets: &targets, stored, if_full, mandatory, nacks_unroutable };
    let Placed { takers, is_kept_as_undelivered } = place(clients, state, cx, at, &routed);
    if has_confirms {
        let is_duplicate = !targets.duplicates.is_empty();
        let outcome = match takers {
            0 if nacks_unroutable => PublishOutcome::RefusedAsUnroutable,
            0 => PublishOutcome::Unroutable,
            _ if admission.refused => PublishOutcome::QueueFull,
            _ if is_duplicate => PublishOutcome::Duplicate { is_kept_as_undelivered },
            _ => PublishOutcome::Routed,
        };
        // The ack of a duplicate vouches for the first copy.
        let reports_on_disk =
            stored || envelope.owes_receipt || is_duplicate || is_kept_as_undelivered || is_remembered;
        let batch = if reports_on_disk { cx.storage.journal.await_all() } else { BatchNumber::default() };
        answer(clients, cx, outcome, batch);
    }
    Ok(())
}

#[cold]
fn refuse_without_receipt_queue(
    clients: &mut Clients,
    vhost: &Vhost,
    cx: &mut Context,
    at: SessionId,
    publish: &Publish<'_>,
) {
    cx.log.count_drops(vhost.name(), Dropped::Publish, receipt_queue_of(&publish.envelope), 1, cx.now);
    let counts = &mut clients.session(at).publishes;
    counts.received += 1;
    counts.without_receipt_queue += 1;
    if publish.mandatory {
        clients.return_unroutable(cx, at, &publish.envelope);
    }
}

/// Gives the message to its queues, to a waiting requester, or back to the client. It cannot fail.
#[inline]
pub(super) fn place(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    routed: &RoutedPublish<'_>,
) -> Placed {
    let &RoutedPublish { exchange, envelope, targets, stored, if_full, mandatory, nacks_unroutable } = routed;
    let source = &mut state.exchanges[exchange];
    source.count_publishes(1, targets.queues.len());
    cx.counts.message_size_bytes.observe(envelope.body.len() as u64, 1);
    let is_replied =
        reply_to::is_reply(envelope) && reply_to::deliver(clients, cx, source.definition().vhost, envelope);
    put::enqueue(state, cx, &targets.queues, envelope, stored, if_full);
    recent_history::remember(state, cx, targets, envelope);
    let takers = targets.queues.len() + targets.duplicates.len() + usize::from(is_replied);
    let is_kept_as_undelivered = match takers {
        0 => {
            let is_reported = clients.connection(at.connection).details.protocol.reports_unroutable();
            end_unroutable(state, cx, exchange, envelope, mandatory || nacks_unroutable || is_reported)
        }
        _ => !targets.duplicates.is_empty() && duplicates::drop_all(state, cx, targets, envelope),
    };
    let connection = clients.connection(at.connection);
    connection.session(at.number).publishes.count(1, takers, mandatory);
    if state.catalog.is_tracing() {
        let client = connection.traced_as(&state.catalog, at.number);
        trace_publish(state, cx, &client, &targets.queues, envelope);
    }
    if takers == 0 && mandatory {
        clients.return_unroutable(cx, at, envelope);
    }
    Placed { takers, is_kept_as_undelivered }
}

/// Asks the index for the keys of a publish behind one that waits, so that one lookup serves them all.
pub(super) fn prefetch_keys(state: &State, cx: &mut Context, vhost: VhostId, publish: &Publish<'_>) {
    let Some(exchange) = state.catalog[vhost].exchange(publish.envelope.exchange) else { return };
    if publish.is_plain {
        return duplicates::prefetch(state, cx, exchange, &publish.envelope);
    }
    let headers = publish.envelope.headers();
    let annotations = more_keys(Some(headers), &cx.settings.quotas).ok().flatten().unwrap_or_default();
    let is_stamped = headers.get(STAMP_HEADER).is_some();
    duplicates::prefetch(
        state,
        cx,
        exchange,
        &Envelope { annotations: annotations.as_table(), is_stamped, ..publish.envelope },
    );
}
