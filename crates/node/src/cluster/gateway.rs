//! A cluster node's gateway, as the network threads and the link to the leader share it. It outlives any engine.

use std::time::{Duration, Instant};

use leveret_gateway::Gateway;
use leveret_model::{ConnectionId, Flow, Input, Time};
use mio::Waker;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tracing::warn;

use crate::clock::Clock;
use crate::network::{Arrival, Backend, BackendState, Instructions, Mail, Mailboxes, News, Ports, Sleepers};
use crate::shard::OnFailure;

/// How long the leader has to answer what clients have sent, before they are closed without that.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

struct Shared {
    gateway: Gateway,
    mailboxes: Mailboxes,
    state: BackendState,
    /// By when the link's task will look at the gateway again, as far as that is for a report.
    link_wakes_at: Option<Time>,
}

pub(super) struct SharedGateway {
    clock: Clock,
    shared: Mutex<Shared>,
    wakers: Vec<Waker>,
    pub link_wakeup: Notify,
    on_failure: OnFailure,
}

impl SharedGateway {
    pub fn new(settings: leveret_gateway::Settings, wakers: Vec<Waker>, on_failure: OnFailure) -> Self {
        let clock = Clock::new();
        let (gateway, mailboxes) = (Gateway::new(settings, clock.now()), Mailboxes::new(wakers.len()));
        let shared = Shared { gateway, mailboxes, state: BackendState::Running, link_wakes_at: None }.into();
        Self { clock, shared, wakers, link_wakeup: Notify::new(), on_failure }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        let (reading, mut shared) = (self.clock.read(), self.shared.lock());
        // Messages get the system's time as that of their arrival.
        self.clock.follow_system(reading);
        shared.gateway.set_time(reading.monotonic);
        shared
    }

    /// Moves the outputs to the mailboxes, runs `inspect`, releases the lock, and wakes whoever has work.
    fn flush<T>(&self, mut guard: MutexGuard<'_, Shared>, inspect: impl FnOnce(&mut Shared) -> T) -> T {
        let shared = &mut *guard;
        shared.gateway.take_outputs(|id, output| drop(shared.mailboxes.push(id, output)));
        let (seen, sleepers) =
            (inspect(shared), shared.mailboxes.take_sleepers(shared.gateway.next_deadline()));
        let due = shared.gateway.due_for_leader();
        let wakes_link = due.is_some_and(|due| shared.link_wakes_at.is_none_or(|planned| due < planned));
        shared.link_wakes_at = due;
        let closures = shared.gateway.take_closures();
        drop(guard);

        if wakes_link {
            self.link_wakeup.notify_one();
        }
        self.wake(sleepers);
        closures
            .into_iter()
            .for_each(|(count, reason)| warn!(count, reason, "this node has closed connections"));
        seen
    }

    fn wake(&self, sleepers: Sleepers) {
        sleepers.wake(&self.wakers).unwrap_or_else(|error| (self.on_failure)(error));
    }

    /// For the link's task, which sees for itself what is due.
    pub fn for_link(&self, act: &mut dyn FnMut(&mut Gateway)) {
        let mut shared = self.lock();
        act(&mut shared.gateway);
        shared.link_wakes_at = shared.gateway.due_for_leader();
        self.flush(shared, |_| ());
    }

    fn change(&self, change: impl FnOnce(&mut Shared)) {
        let mut shared = self.lock();
        change(&mut shared);
        self.flush(shared, |_| ());
    }

    pub fn listen(&self, ports: Ports) {
        self.change(|shared| shared.mailboxes.listen(ports));
    }

    /// Returns once each has been told, which as a rule is after the answers to all that it had sent.
    pub fn close_clients(&self, reason: &str) {
        self.change(|shared| shared.gateway.begin_closing_all(reason));
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        while self.lock().gateway.awaits_leader() && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
        self.change(|shared| shared.gateway.close_all(reason));
    }

    /// Has the network threads end, once their clients have read why.
    pub fn stop(&self, reason: &str) {
        self.change(|shared| {
            shared.gateway.close_all(reason);
            shared.gateway.end_refusals(Time::NEVER);
            shared.state = BackendState::Stopping;
        });
        self.wake(Sleepers::ALL);
    }
}

impl Backend for SharedGateway {
    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn admit(&self, arrivals: Vec<Arrival>) {
        let Shared { gateway, mailboxes, state, .. } = &mut *self.lock();
        if *state == BackendState::Running {
            mailboxes.admit(arrivals, |peer, local, refusal| gateway.accept(peer, local, refusal));
        }
    }

    fn submit(&self, id: ConnectionId, inputs: Vec<Input<'_>>, wire_bytes: usize) -> Flow {
        self.lock().gateway.submit(id, inputs, wire_bytes)
    }

    fn end_input(&self, id: ConnectionId) -> Flow {
        self.lock().gateway.end_input(id)
    }

    fn output_wait_ms(&self) -> u64 {
        self.lock().gateway.output_wait_ms()
    }

    fn exchange(&self, news: &mut News, mail: &mut Vec<Mail>) -> Instructions {
        news.emptied.clear();
        let mut shared = self.lock();
        news.held.drain(..).for_each(|(id, bytes)| shared.gateway.hold_input(id, bytes));
        news.sent.drain(..).for_each(|(id, bytes, wire_bytes)| shared.gateway.sent(id, bytes, wire_bytes));
        for (id, cause) in news.gone.drain(..) {
            shared.mailboxes.forget(id);
            shared.gateway.disconnect(id, cause);
        }
        shared.gateway.work();
        self.flush(shared, |Shared { gateway, mailboxes, state, .. }| Instructions {
            state: *state,
            read_bytes: gateway.window_bytes(),
            awaits_sync: false,
            work_at: mailboxes.collect(news, mail, gateway.next_deadline()),
        })
    }
}
