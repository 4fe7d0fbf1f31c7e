//! The engine as its owner drives it. It holds the parts, and passes each call to those that it concerns.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use leveret_model::{
    AuditEvent, Command, ConnectionId, Destination, Error, Event, FeatureLevel, Flow, Input, JobId,
    LocalClient, MessageId, Output, Requester, Time,
};

use crate::admin::jobs::{Execution, FinishedJob, Jobs};
use crate::admin::start;
use crate::backend_port::BackendPort;
use crate::disk_port::DiskPort;
use crate::enqueue::events;
use crate::inspect::catalog::CatalogReader;
use crate::inspect::federation::FederationReader;
use crate::inspect::ledger::LedgerReader;
use crate::inspect::migrations::MigrationReader;
use crate::inspect::previews::PreviewReader;
use crate::inspect::status::StatusReader;
use crate::inspect::topology::TopologyReader;
use crate::queue::checkout::tighten_marks;
use crate::queue::consumers::Consumers;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::random::Seed;
use crate::runtime::scheduler::SLICE;
use crate::runtime::timers::{Timer, Timers};
use crate::session::backlog::Wait;
use crate::session::clients::Clients;
use crate::session::gateway_port::GatewayPort;
use crate::session::listing::ClientsReader;
use crate::session::mqtt::views::MqttReader;
use crate::session::subscribe::cancel_orphaned;
use crate::session::{
    alarms, answers, close, credit, expiry, grants, invariants, leases, memory, mqtt, open, output, requests,
    resend, serve,
};
use crate::settings::Settings;
use crate::state::State;
use crate::state::checkpoint::DurableState;
use crate::topology::queues::expire_if_unused;

/// The broker's rules, as a state machine without I/O.
///
/// One step is:
/// 1. [`Self::set_time`].
/// 2. Any inputs: clients' requests ([`Self::submit`]), operators' commands ([`Self::execute`]), news from
///    sockets ([`Self::sent`], [`Self::disconnect`]) and from the disk ([`Self::disk`]).
/// 3. [`Self::work`].
/// 4. Taking what has come of them: [`Self::take_outputs`], [`Self::take_finished`],
///    [`Self::take_log_events`], and the work of the disk and of the auth backends.
///
/// Another step is due at [`Self::next_deadline`]. Every operation checks all that can fail before it changes
/// anything.
pub struct Engine {
    clients: Clients,
    state: State,
    cx: Context,
    jobs: Jobs,
}

impl Engine {
    /// Starts on recovered state. The first batch must be durable before any client is let in.
    pub fn start(recovered: DurableState, settings: Settings, now: Time, seed: Seed) -> Self {
        let (mut state, memtable, connections) = recovered.into_parts();
        let newest = MessageId::new(state.queues.last_sequence(), true);
        let (mut clients, mut cx) = (Clients::default(), Context::new(settings, now, seed, memtable, newest));
        start::start(&mut clients, &mut state, &mut cx, connections);
        cx.storage.journal.await_all();
        let jobs = Jobs::resumed(&state);
        Self { clients, state, cx, jobs }
    }

    /// Closes every connection. After the next sync, a start finds only what was really delivered marked so.
    pub fn stop(&mut self) {
        let Self { clients, state, cx, jobs } = self;
        jobs.cancel(state, cx, |_| true, "the broker has stopped");
        // The next start finishes an import or a deletion that has begun.
        *jobs = Jobs::default();
        close::close_all(clients, cx);
        cx.log.flush_drops(cx.now);
        cx.scheduler.timers = Timers::default();
        for queue in state.queues.all_mut() {
            *queue.consumers_mut() = Consumers::default();
            tighten_marks(queue, &mut cx.storage.journal);
        }
        cx.storage.journal.await_all();
    }

    /// Time has passed. An earlier time is ignored: only [`Self::shift_time`] goes back.
    pub fn set_time(&mut self, now: Time) {
        let is_new_second = now.0 / 1000 > self.cx.now.0 / 1000;
        self.cx.now = self.cx.now.max(now);
        if is_new_second {
            self.state.sample_arrivals(&mut self.cx);
        }
    }

    /// The system's clock has been set. Stored times follow it, and timeouts keep the time that they have left.
    pub fn shift_time(&mut self, ms: i64) {
        let Self { clients, state, cx, .. } = self;
        cx.shift_time(ms);
        state.sample_arrivals(cx);
        clients.shift_time(ms);
        state.queues.all_mut().for_each(|queue| queue.shift_time(&mut cx.scheduler, ms));
    }

    /// Every member of the cluster can now read the records of `level`.
    pub fn raise_feature_level(&mut self, level: FeatureLevel) {
        self.cx.settings.feature_level = self.cx.settings.feature_level.max(level);
    }

    /// Blocks publishers for the given reason, or lets them go on.
    pub fn set_alarm(&mut self, reason: Option<String>) {
        let earlier = std::mem::replace(&mut self.cx.alarms.reason, reason.clone());
        if earlier.is_none() && reason.is_some() {
            alarms::begin(&mut self.clients, &mut self.cx);
        }
        let change = reason.map(|it| ("alarm.set", it)).or(earlier.map(|it| ("alarm.cleared", it)));
        if let Some((action, reason)) = change {
            self.cx
                .audit
                .publish(|origin| (origin.clone(), AuditEvent::new(action, "alarm", reason.as_bytes())));
        }
        if self.cx.alarms.reason.is_none() {
            alarms::end(&mut self.clients, &mut self.cx);
            self.cx.scheduler.capacity_returned();
            self.jobs.wake();
        }
    }

    /// While memory is short, the topology may grow only a little.
    pub fn set_memory_alarm(&mut self, is_set: bool) {
        let bytes = self.cx.alarms.topology_bytes_at_alarm.unwrap_or(self.state.footprint().bytes);
        self.cx.alarms.topology_bytes_at_alarm = is_set.then_some(bytes);
    }

    /// A socket has been accepted. With a `refusal`, the client is told that when it opens a virtual host.
    pub fn accept(&mut self, peer: SocketAddr, local: SocketAddr, refusal: Option<&str>) -> ConnectionId {
        open::accept(&mut self.clients, &mut self.cx, peer, local, refusal)
    }

    /// Opens a connection for a client within the process. It is driven as any other.
    pub fn open_local(&mut self, client: &LocalClient) -> Result<ConnectionId, Error> {
        open::open_local(&mut self.clients, &self.state.catalog, self.cx.now, client)
    }

    /// Takes a connection's requests, which came in `wire_bytes`. Unless the answer is `Flow::Open`, the
    /// connection is not to be read until an `Output::Flow` says so.
    pub fn submit(&mut self, id: ConnectionId, inputs: &mut [Input<'_>], wire_bytes: usize) -> Flow {
        requests::submit(&mut self.clients, &mut self.state, &mut self.cx, id, inputs, wire_bytes)
    }

    /// The connection's owner holds this much of its input, which counts towards `client_memory`.
    pub fn hold_input(&mut self, id: ConnectionId, bytes: usize) {
        memory::hold_input(&mut self.clients, self.cx.now, id, bytes);
    }

    /// The client sends no more. While the flow is `Paused`, its requests are still being carried out, and it
    /// is not to be disconnected.
    pub fn end_input(&mut self, id: ConnectionId) -> Flow {
        requests::end_input(&mut self.clients, id)
    }

    /// The client has been sent events that counted for `bytes`, and came to `wire_bytes`.
    pub fn sent(&mut self, id: ConnectionId, bytes: usize, wire_bytes: usize) {
        output::sent(&mut self.clients, &mut self.state.queues, &mut self.cx, id, bytes, wire_bytes);
    }

    /// Takes back an emptied list of events, to use its memory again.
    pub fn recycle(&mut self, events: Vec<Event>) {
        self.clients.recycle(events);
    }

    /// The socket is gone. `cause` is for the log; without one, the client has closed it.
    pub fn disconnect(&mut self, id: ConnectionId, cause: Option<String>) {
        close::disconnect(&mut self.clients, &mut self.state, &mut self.cx, id, cause);
    }

    /// Begins an operator's command. Its answer may be passed on once [`DiskPort::await_all`] is durable.
    pub fn execute(&mut self, by: impl Into<Requester>, command: Command) -> Execution {
        self.jobs.execute(&mut self.clients, &mut self.state, &mut self.cx, by.into(), command)
    }

    /// Nobody waits for the job any more.
    pub fn cancel(&mut self, id: JobId) {
        self.jobs.cancel(&mut self.state, &mut self.cx, |job| job == id, "its client has gone");
    }

    /// Does one slice of all that is due.
    pub fn work(&mut self) {
        self.fire_timers();
        let Self { clients, state, cx, jobs } = self;
        if cx.log.next_flush().is_some_and(|time| time <= cx.now) {
            cx.log.flush_drops(cx.now);
        }
        if memory::total_bytes(clients) > cx.settings.client_memory_bytes {
            memory::shed(clients, state, cx);
        }
        requests::resume(clients, state, cx);
        resend::resend_all(clients, state, cx);
        jobs.run(clients, state, cx);
        events::route_pending(state, cx);
        serve::run_ready(clients, state, cx);
        grants::finish_drains(clients, &state.queues, cx);
        credit::unblock_more(clients, &mut state.queues, cx);
        cx.storage.trim();
        if cx.scheduler.take_get_retry() {
            clients.end_wait(Wait::Message);
            jobs.wake();
        }
        clients.end_turn();
    }

    fn fire_timers(&mut self) {
        let Self { clients, state, cx, jobs } = self;
        let turn_end = cx.meter.begin_turn();
        for _ in 0..SLICE {
            match cx.scheduler.timers.pop_due(cx.now) {
                None => break,
                Some(Timer::Handshake(id)) => {
                    close::drop_connection(clients, state, cx, id, "the handshake timed out")
                }
                Some(Timer::LoginExpiry(id)) => expiry::expire(clients, state, cx, id),
                Some(Timer::Answers(id)) => answers::expire(clients, cx, id),
                Some(Timer::AckTimeout(at)) => leases::check_timeouts(clients, state, cx, at),
                Some(Timer::ConsumerUpdate(id)) => close::close_unanswering(clients, state, cx, id),
                Some(Timer::ReplayPause) => cx.scheduler.replay_pace.resume(),
                Some(Timer::Mqtt) => mqtt::ending::run_due(clients, state, cx),
                Some(Timer::Jobs) => jobs.wake(),
                Some(Timer::Messages(id)) => cx.scheduler.schedule(id),
                Some(Timer::QueueExpiry(id)) => {
                    let orphaned = expire_if_unused(state, cx, id);
                    cancel_orphaned(clients, cx, orphaned);
                }
            }
            if cx.meter.is_past(turn_end) {
                break;
            }
        }
    }

    /// When [`Self::work`] next has something to do, if no input comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        if self.cx.scheduler.has_ready()
            || self.clients.has_work()
            || self.jobs.has_work()
            || events::is_due(&self.cx)
        {
            return Some(self.cx.now);
        }
        self.cx.scheduler.timers.next().into_iter().chain(self.cx.log.next_flush()).min()
    }

    /// Gives out all that reports only on what is durable.
    pub fn take_outputs(&mut self, emit: impl FnMut(ConnectionId, Output)) {
        self.clients.take_outputs(self.cx.storage.journal.committed(), emit);
    }

    pub fn take_finished(&mut self) -> Vec<FinishedJob> {
        self.jobs.take_finished()
    }

    pub fn take_log_events(&mut self, events: &mut Vec<LogEvent>) {
        self.cx.log.take(events);
    }

    /// The federated exchanges and queues that their links must look at again.
    pub fn take_federation_changes(&mut self) -> BTreeSet<Destination> {
        self.cx.federated.take_changes()
    }

    pub fn disk(&mut self) -> DiskPort<'_> {
        DiskPort::new(&mut self.clients, &mut self.state, &mut self.cx, &mut self.jobs)
    }

    pub fn backends(&mut self) -> BackendPort<'_> {
        BackendPort { clients: &mut self.clients, state: &self.state, cx: &mut self.cx, jobs: &mut self.jobs }
    }

    pub fn gateways(&mut self) -> GatewayPort<'_> {
        GatewayPort { clients: &mut self.clients, state: &mut self.state, cx: &mut self.cx }
    }

    pub fn now(&self) -> Time {
        self.cx.now
    }

    pub fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    pub fn status(&self) -> StatusReader<'_> {
        StatusReader::new(&self.clients, &self.state, &self.cx)
    }

    pub fn catalog(&self) -> CatalogReader<'_> {
        CatalogReader::new(&self.clients, &self.state, &self.cx)
    }

    pub fn topology(&self) -> TopologyReader<'_> {
        TopologyReader::new(self.clients(), &self.state, &self.cx)
    }

    pub fn clients(&self) -> ClientsReader<'_> {
        ClientsReader::new(&self.clients, &self.state, &self.cx)
    }

    pub fn migrations(&self) -> MigrationReader<'_> {
        MigrationReader(&self.state)
    }

    pub fn mqtt(&self) -> MqttReader<'_> {
        MqttReader { clients: &self.clients, state: &self.state }
    }

    pub fn federation(&self) -> FederationReader<'_> {
        FederationReader { state: &self.state, cx: &self.cx }
    }

    pub fn previews(&self) -> PreviewReader<'_> {
        PreviewReader::new(&self.state, &self.cx)
    }

    pub fn ledger(&self) -> LedgerReader<'_> {
        LedgerReader::new(&self.state, &self.cx)
    }

    /// Panics if an invariant is broken. It takes time in proportion to all that the engine holds.
    pub fn check_invariants(&self) {
        invariants::check(&self.clients, &self.state, &self.cx);
    }
}
