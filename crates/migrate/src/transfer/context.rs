//! What the transfers and their supervisor share. All run on one thread.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore};

use crate::leveret::Leveret;
use crate::rabbitmq::connections::Connections;
use crate::rabbitmq::management::{ListedQueue, Management, QueueName};

pub(crate) struct Context {
    pub leveret: Leveret,
    pub management: Management,
    pub connections: Connections,
    /// The id of RabbitMQ's cluster.
    pub source: String,
    pub run: u64,
    /// Whether to read a quorum queue whose delivery limit an interruption could reach.
    pub ignores_delivery_limits: bool,
    pub max_message_size: Cell<u64>,
    /// Whether Leveret blocks publishers.
    pub has_alarm: Cell<bool>,
    /// Whether a client of RabbitMQ may yet come for the messages of an auto-delete queue, as for Celery's results.
    pub spares_auto_delete: Cell<bool>,
    pub is_stopping: Cell<bool>,
    /// Between two looks at an idle queue.
    pub longest_pause: Cell<Duration>,
    /// Bounds how many queues have messages in flight, and with that RabbitMQ's memory and ours.
    pub turns: Semaphore,
}

/// What the last turn of a transfer has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Moving,
    /// RabbitMQ has no message that is still to be moved.
    Empty,
    /// Applications consume from it in RabbitMQ, or have just done so.
    Consumed,
    /// Its messages wait out their time to live in RabbitMQ.
    RunningOut,
    /// It is at its length limit in Leveret.
    Full,
    Alarm,
    /// It will be tried again.
    Trouble(String),
    Failed(String),
}

pub(crate) struct Transfer {
    pub name: QueueName,
    /// As RabbitMQ last listed it.
    pub listed: RefCell<ListedQueue>,
    /// False once it has been deleted there.
    pub is_listed: Cell<bool>,
    pub is_delay_queue: bool,
    pub is_claimed: Cell<bool>,
    pub status: RefCell<Status>,
    /// When the last turn began, if that left nothing to move.
    pub empty_at: Cell<Option<Instant>>,
    /// By all runs.
    pub moved: Cell<u64>,
    /// How many RabbitMQ still has, as far as is known.
    pub left: Cell<u64>,
    /// Leveret holds messages back, with sequence numbers up to this one.
    pub held_through: Cell<Option<u64>>,
    pub wake: Notify,
}

impl Transfer {
    pub fn new(listed: ListedQueue, is_delay_queue: bool) -> Self {
        Self {
            name: listed.name.clone(),
            left: listed.messages().into(),
            listed: listed.into(),
            is_listed: true.into(),
            is_delay_queue,
            is_claimed: false.into(),
            status: Status::Moving.into(),
            empty_at: Cell::default(),
            moved: Cell::default(),
            held_through: Cell::default(),
            wake: Notify::new(),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(*self.status.borrow(), Status::Failed(_))
    }
}
