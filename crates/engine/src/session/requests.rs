//! Taking a connection's requests in order, and keeping those that must wait until they can go on.

use leveret_model::{ConnectionId, Event, Flow, Input, Operation, Output, Request, VhostId};

use super::backlog::{Backlog, Wait, Waiting};
use super::clients::Clients;
use super::connection::Connection;
use super::execute::execute;
use super::forwarded::Attached;
use super::publish_run::publish_run;
use super::{alarms, look_ahead, memory, publish, serve};
use crate::meter::TurnEnd;
use crate::runtime::Context;
use crate::state::State;
use crate::state::connections::image::Phase;

/// A connection whose sessions wait alone is read until they have this much waiting.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

/// Takes all the requests. Returns whether the connection is to be read further. If not, `Output::Flow` follows.
pub(crate) fn submit(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    inputs: &mut [Input<'_>],
    wire_bytes: usize,
) -> Flow {
    let connection = clients.connection(id);
    connection.last_heard = cx.now;
    connection.details.received_bytes += wire_bytes as u64;
    let (turn_end, backlog) = (cx.meter.begin_turn(), connection.backlog.take());
    let is_held = backlog.as_ref().is_some_and(|it| it.holds_connection());
    let journalled_before = cx.storage.journal.total_message_bytes();
    let mut submission = Submission { id, turn_end, backlog, is_held };
    if look_ahead::is_worthwhile(state, inputs) {
        for group in inputs.chunks_mut(look_ahead::GROUP) {
            look_ahead::prefetch_queues(clients, state, id, group);
            submission.take_all(clients, state, cx, group);
            // The queues are served while they are still in the processor's cache.
            if cx.scheduler.ready_count() >= look_ahead::QUEUES_PER_ROUND && !cx.meter.is_past(turn_end) {
                serve::run_ready(clients, state, cx);
            }
        }
    } else {
        submission.take_all(clients, state, cx, inputs);
    }
    if let bytes @ 1.. = cx.storage.journal.total_message_bytes() - journalled_before {
        submission.share_journal(clients, cx, bytes);
    }
    let flow = finish(clients, state, cx, id, submission.backlog, turn_end);
    let connection = clients.connection(id);
    // A gateway cannot wait for the answer.
    if std::mem::replace(&mut connection.flow, flow) != flow && connection.forwarded.is_some() {
        clients.signals.push((id, Output::Flow(flow)));
    }
    flow
}

/// One call of `submit`.
struct Submission {
    id: ConnectionId,
    turn_end: TurnEnd,
    backlog: Option<Box<Backlog>>,
    /// Whether the whole connection waits.
    is_held: bool,
}

impl Submission {
    fn take_all(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        inputs: &mut [Input<'_>],
    ) {
        for input in inputs {
            match input {
                Input::Request(request) => self.take(clients, state, cx, request),
                Input::Run(run) => {
                    let may_go_on = self.backlog.is_none() && !cx.meter.is_past(self.turn_end);
                    if !(may_go_on && publish_run(clients, state, cx, self.id, run)) {
                        run.requests().for_each(|request| self.take(clients, state, cx, &request));
                    }
                }
            }
        }
    }

    /// Has the connection wait for a sync, if the `bytes` that it has journalled have used up its share.
    fn share_journal(&mut self, clients: &mut Clients, cx: &mut Context, bytes: u64) {
        let connection =
            clients.connections.get_mut(&self.id).expect("a connection stays until it is disconnected");
        if clients.journal_share.published(&mut connection.bulk_publish, bytes, &cx.storage.journal, cx.now)
            && self.backlog.is_none()
        {
            // The sync must begin even if no confirm waits for it.
            cx.storage.journal.await_all();
            self.backlog.insert(Box::default()).shared.wait = Some(Wait::Capacity);
        }
    }

    /// Carries the request out, or puts it in the backlog.
    #[inline]
    fn take(&mut self, clients: &mut Clients, state: &mut State, cx: &mut Context, request: &Request<'_>) {
        let wait = match self.backlog.as_deref() {
            Some(backlog) if self.is_held || is_behind_session(backlog, request) => None,
            backlog => match attempt(clients, state, cx, self.id, backlog, request, self.turn_end) {
                Ok(()) => return,
                Err(wait) => Some(wait),
            },
        };
        let backlog = self.backlog.get_or_insert_default();
        let stored = backlog.store(request);
        self.is_held |= wait.is_some_and(Wait::holds_connection);
        let waiting = if self.is_held {
            &mut backlog.shared
        } else {
            backlog.sessions.entry(request.header.session).or_default()
        };
        waiting.wait = wait.or(waiting.wait);
        waiting.requests.push_back(stored);
    }
}

/// The client has closed its side. Its requests are still carried out, unless an alarm blocks them, so the
/// connection is to be disconnected only once its flow is not `Paused`.
pub(crate) fn end_input(clients: &mut Clients, id: ConnectionId) -> Flow {
    let connection = clients.connection(id);
    connection.has_ended_input = true;
    connection.flow = flow_of(connection, 0);
    connection.flow
}

/// Goes on with the connections whose wait has ended, for one turn.
pub(crate) fn resume(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    let turn_end = cx.meter.begin_turn();
    while !cx.meter.is_past(turn_end)
        && let Some(id) = clients.waitlist.take_resumable()
    {
        let mut backlog = clients.connection(id).backlog.take();
        if let Some(backlog) = &mut backlog {
            resume_sessions(clients, state, cx, id, backlog, turn_end);
            resume_shared(clients, state, cx, id, backlog, turn_end);
        }
        let flow = finish(clients, state, cx, id, backlog, turn_end);
        // Only `submit` begins a pause, so that its answer cannot cross an output.
        let connection = clients.connection(id);
        if connection.flow != Flow::Open && std::mem::replace(&mut connection.flow, flow) != flow {
            clients.signals.push((id, Output::Flow(flow)));
        }
    }
}

fn is_behind_session(backlog: &Backlog, request: &Request<'_>) -> bool {
    request.session().is_some_and(|number| backlog.sessions.contains_key(&number))
}

#[inline]
fn attempt(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    backlog: Option<&Backlog>,
    request: &Request<'_>,
    turn_end: TurnEnd,
) -> Result<(), Wait> {
    if cx.meter.is_past(turn_end) {
        return Err(Wait::Turn);
    }
    if backlog.is_some_and(|it| !it.sessions.is_empty()) && request.session().is_none() {
        return Err(Wait::Sessions);
    }
    execute(clients, state, cx, id, request)
}

fn resume_sessions(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    backlog: &mut Backlog,
    turn_end: TurnEnd,
) {
    for (number, mut waiting) in std::mem::take(&mut backlog.sessions) {
        while waiting.wait.is_none()
            && let Some(stored) = waiting.requests.front()
        {
            waiting.wait = attempt(clients, state, cx, id, None, &stored.request(), turn_end).err();
            if let Some(done) = waiting.requests.pop_front_if(|_| waiting.wait.is_none()) {
                backlog.discard(done);
                waiting.prefetched = waiting.prefetched.saturating_sub(1);
            }
        }
        if !waiting.requests.is_empty() {
            backlog.sessions.insert(number, waiting);
            continue;
        }
        let connection = clients.connection(id);
        let now = connection.clock.read(cx.now);
        connection.sessions.get_mut(&number).into_iter().for_each(|session| session.clock.run(now));
    }
    if backlog.sessions.is_empty() {
        backlog.shared.wait.take_if(|wait| *wait == Wait::Sessions);
    }
}

fn resume_shared(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    backlog: &mut Backlog,
    turn_end: TurnEnd,
) {
    if backlog.waits().any(Wait::holds_connection) {
        return;
    }
    while let Some(stored) = backlog.shared.requests.pop_front() {
        let request = stored.request();
        let (session, is_behind) = (request.header.session, is_behind_session(backlog, &request));
        let wait = if is_behind {
            None
        } else {
            attempt(clients, state, cx, id, Some(backlog), &request, turn_end).err()
        };
        if wait.is_some_and(Wait::holds_connection) {
            backlog.shared.wait = wait;
            return backlog.shared.requests.push_front(stored);
        }
        if is_behind || wait.is_some() {
            let waiting = backlog.sessions.entry(session).or_default();
            waiting.wait = wait.or(waiting.wait);
            waiting.requests.push_back(stored);
        } else {
            backlog.discard(stored);
        }
    }
}

/// Puts the backlog back after a run of requests, and brings all that depends on it up to date.
fn finish(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    backlog: Option<Box<Backlog>>,
    turn_end: TurnEnd,
) -> Flow {
    let allowance_bytes = memory::read_allowance_bytes(clients, &cx.settings);
    let connection = clients.connections.get_mut(&id).expect("a connection stays until it is disconnected");
    let mut backlog = backlog.filter(|backlog| !backlog.is_empty());
    let bytes = backlog.as_ref().map_or(0, |backlog| backlog.bytes());
    clients.held_bytes = clients.held_bytes + bytes - std::mem::replace(&mut connection.backlog_bytes, bytes);
    if let Some(backlog) = &mut backlog {
        clients.waitlist.add(id);
        clients.waitlist.awaits_turn |= backlog.waits().any(|wait| wait == Wait::Turn);
        let now = connection.clock.read(cx.now);
        for (number, waiting) in &mut backlog.sessions {
            connection.sessions.get_mut(number).into_iter().for_each(|session| session.clock.stop(now));
            if waiting.wait == Some(Wait::Key) && connection.phase == Phase::Open {
                prefetch(state, cx, connection.vhost, waiting, turn_end);
            }
        }
        // One of these requests may have closed the connection, and nothing else would end its waits then.
        if matches!(connection.phase, Phase::Closing | Phase::Closed)
            && backlog.end_waits(|wait| wait != Wait::Turn)
        {
            clients.waitlist.resume(id);
        }
    }
    connection.backlog = backlog;
    let flow = flow_of(connection, allowance_bytes.min(MAX_BACKLOG_BYTES));
    // A client that does not read has itself to blame for its timeouts.
    if (flow == Flow::Open && !connection.is_blocked) || connection.waits_for(Wait::Reader) {
        connection.clock.run(cx.now)
    } else {
        connection.clock.stop(cx.now)
    }
    if flow == Flow::Blocked {
        alarms::block(clients, cx, id);
    }
    if cx.scheduler.take_urgency() {
        serve::run_ready(clients, state, cx);
    }
    report_progress(clients, cx, id);
    flow
}

/// Tells the connection's gateway, if it has one, which requests are done.
pub(super) fn report_progress(clients: &mut Clients, cx: &Context, id: ConnectionId) {
    let Some(connection) = clients.connections.get_mut(&id) else { return };
    let Some(forwarded) =
        connection.forwarded.as_mut().filter(|it| it.is_journalled && it.attached == Attached::Live)
    else {
        return;
    };
    while let Some(session) = forwarded.unreported.pop_first() {
        let event = Event::Progress { session, requests: forwarded.requests[&session].progress };
        clients.gate.push(&mut connection.outbox, cx.storage.journal.newest(), event);
    }
}

fn flow_of(connection: &Connection, max_backlog_bytes: usize) -> Flow {
    match &connection.backlog {
        None => Flow::Open,
        Some(_) if connection.waits_for(Wait::Alarm) => Flow::Blocked,
        Some(backlog)
            if connection.has_ended_input
                || backlog.holds_connection()
                || backlog.bytes() >= max_backlog_bytes =>
        {
            Flow::Paused
        }
        Some(_) => Flow::Open,
    }
}

fn prefetch(state: &State, cx: &mut Context, vhost: VhostId, waiting: &mut Waiting, turn_end: TurnEnd) {
    // The first has asked for its own key.
    waiting.prefetched = waiting.prefetched.max(1);
    while !cx.meter.is_past(turn_end)
        && let Some(stored) = waiting.requests.get(waiting.prefetched)
    {
        if let Operation::Publish(message) = stored.request().operation {
            publish::prefetch_keys(state, cx, vhost, &message);
        }
        waiting.prefetched += 1;
    }
}
