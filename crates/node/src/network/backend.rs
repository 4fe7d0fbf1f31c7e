//! What the network threads serve their connections from: a single node's engine, or a cluster node's gateway.

use std::net::SocketAddr;

use foldhash::HashMap;
use leveret_model::{ConnectionId, Event, Flow, Input, Output, Time};
use mio::Waker;

use super::acceptor::{Arrival, Ports, lack_of_descriptors};
use super::protocol::ClientProtocol;
use super::transport::Transport;
use crate::clock::Clock;
use crate::{DescriptorBudget, Error};

/// The network thread that also keeps the backend's time, and accepts connections.
pub(crate) const FIRST_THREAD: usize = 0;

/// Each call but `clock` takes the backend's lock.
pub(crate) trait Backend: Sync {
    fn clock(&self) -> &Clock;

    /// Takes new connections, and gives each to a network thread.
    fn admit(&self, arrivals: Vec<Arrival>);

    fn submit(&self, id: ConnectionId, inputs: Vec<Input<'_>>, wire_bytes: usize) -> Flow;

    fn end_input(&self, id: ConnectionId) -> Flow;

    /// For how long deliveries have had to wait for sockets to take their output.
    fn output_wait_ms(&self) -> u64;

    /// Takes a thread's news, does what is due, and gives the thread its mail.
    fn exchange(&self, news: &mut News, mail: &mut Vec<Mail>) -> Instructions;
}

/// What a thread has to tell since its last exchange.
#[derive(Default)]
pub(crate) struct News {
    pub thread: usize,
    /// It has work of its own, and so will not sleep.
    pub is_busy: bool,
    /// The input that is held of each connection.
    pub held: Vec<(ConnectionId, usize)>,
    /// Events that are sent, with their size in the window and on the wire.
    pub sent: Vec<(ConnectionId, usize, usize)>,
    /// Lists that can be used again.
    pub emptied: Vec<Vec<Event>>,
    pub gone: Vec<(ConnectionId, Option<String>)>,
}

/// How a thread is to go on.
pub(crate) struct Instructions {
    pub state: BackendState,
    pub read_bytes: usize,
    /// Some output will be released as soon as a sync ends.
    pub awaits_sync: bool,
    /// When this thread is next to let the backend work, by the monotonic clock.
    pub work_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BackendState {
    Running,
    /// The thread ends once its connections have.
    Stopping,
    Failed,
}

#[derive(Debug)]
pub(crate) enum Mail {
    /// These replace the listeners that there are.
    Listen(Ports),
    Adopt(ConnectionId, Transport, Box<dyn ClientProtocol>),
    Output(ConnectionId, Output),
}

#[derive(Debug, Default)]
struct Mailbox {
    mail: Vec<Mail>,
    /// Whether its thread will check the mailbox before it sleeps, and so needs no waking.
    awake: bool,
}

/// The mail for all network threads. It is kept under the backend's lock.
#[derive(Debug)]
pub(crate) struct Mailboxes {
    boxes: Vec<Mailbox>,
    /// The thread of each connection.
    owners: HashMap<ConnectionId, usize>,
    accepted: usize,
    /// When the first thread will next let the backend work, at the latest.
    planned_work: Option<Time>,
}

/// A set of threads, by their bits.
#[must_use]
pub(crate) struct Sleepers(u64);

impl Mailboxes {
    pub fn new(threads: usize) -> Self {
        let boxes = (0..threads).map(|_| Mailbox::default()).collect();
        Self { boxes, owners: HashMap::default(), accepted: 0, planned_work: None }
    }

    pub fn listen(&mut self, ports: Ports) {
        self.boxes[FIRST_THREAD].mail.push(Mail::Listen(ports));
    }

    /// Deals the connections out to the threads. `accept` gives each its id.
    pub fn admit(
        &mut self,
        arrivals: Vec<Arrival>,
        mut accept: impl FnMut(SocketAddr, SocketAddr, Option<&str>) -> ConnectionId,
    ) {
        let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        for Arrival { transport, protocol, peer, local, budget } in arrivals {
            let refusal = (budget < DescriptorBudget::Anything).then(lack_of_descriptors);
            let (id, owner) = (
                accept(canonical(peer), canonical(local), refusal.as_deref()),
                self.accepted % self.boxes.len(),
            );
            self.accepted += 1;
            self.owners.insert(id, owner);
            self.boxes[owner].mail.push(Mail::Adopt(id, transport, protocol));
        }
    }

    /// Returns the output if no thread has the connection.
    #[inline]
    pub fn push(&mut self, id: ConnectionId, output: Output) -> Option<Output> {
        let Some(&owner) = self.owners.get(&id) else { return Some(output) };
        self.boxes[owner].mail.push(Mail::Output(id, output));
        None
    }

    pub fn forget(&mut self, id: ConnectionId) {
        self.owners.remove(&id);
    }

    /// Gives a thread its mail. Returns `deadline` to the thread that is to keep it.
    pub fn collect(&mut self, news: &News, mail: &mut Vec<Mail>, deadline: Option<Time>) -> Option<Time> {
        let mailbox = &mut self.boxes[news.thread];
        mail.append(&mut mailbox.mail);
        mailbox.awake = news.is_busy || !mail.is_empty();
        if news.thread != FIRST_THREAD {
            return None;
        }
        self.planned_work = deadline;
        deadline
    }

    /// The threads that must be woken, for their mail or because the backend has work by `deadline`.
    pub fn take_sleepers(&mut self, deadline: Option<Time>) -> Sleepers {
        let must_replan = deadline.is_some_and(|at| self.planned_work.is_none_or(|planned| at < planned));
        let mut sleepers = 0;
        for (thread, mailbox) in self.boxes.iter_mut().enumerate() {
            if !mailbox.awake && (!mailbox.mail.is_empty() || (must_replan && thread == FIRST_THREAD)) {
                mailbox.awake = true;
                sleepers |= 1 << thread;
            }
        }
        Sleepers(sleepers)
    }
}

impl Sleepers {
    pub const ALL: Self = Self(u64::MAX);

    pub fn wake(self, wakers: &[Waker]) -> Result<(), Error> {
        let mut sleeping = wakers.iter().enumerate().filter(|(thread, _)| self.0 & (1 << thread) != 0);
        sleeping.try_for_each(|(_, waker)| waker.wake()).map_err(Error::system("wake a network thread"))
    }
}
