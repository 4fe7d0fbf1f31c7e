//! Rates: what is counted, its history, and the task that samples it.

mod figures;
mod history;
mod measures;
mod sampler;
mod series;

use leveret_model::{ConnectionId, ConsumerId, ExchangeId, QueueId, SessionId, VhostId};

pub(crate) use self::figures::{Figures, PARAMETERS, Rates};
pub(crate) use self::history::History;

pub(crate) use self::measures::{
    Churned, DeadLetters, Delivered, DiskTraffic, Enqueued, Lengths, Measure, Octets, Position, Published,
    Routed, StreamStart, Unnamed, Used,
};
pub(crate) use self::sampler::sample;

pub(crate) const INTERVAL_SECONDS: u32 = 5;

/// What a history is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Broker,
    Vhost(VhostId),
    Exchange(ExchangeId),
    Queue(QueueId),
    Connection(ConnectionId),
    Channel(SessionId),
    /// Only of a stream.
    Consumer(ConsumerId),
}
