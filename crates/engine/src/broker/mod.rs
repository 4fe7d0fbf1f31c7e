//! The broker: the state, and one module for each kind of thing that is done to it.
//!
//! Every operation checks all that can fail before it changes anything.

mod access;
mod admin;
mod audit;
mod bindings;
mod channels;
mod client_memory;
mod commands;
mod confirms;
mod connections;
mod consume;
mod copies;
mod dead_letter;
mod death;
mod delays;
mod departures;
mod dispatch;
mod drops;
mod duplicates;
mod enqueue;
mod exchanges;
mod expiry;
mod firehose;
mod handshake;
mod late_acks;
mod leases;
mod paging;
mod publish;
mod queues;
mod quotas;
mod receipts;
mod refuge;
mod reply_to;
mod resources;
mod settle;
mod start;
mod time_shift;
mod transaction;
mod undelivered;
mod waking;
mod work;

use std::cell::RefCell;

use leveret_amqp091::{Exception, Outbound, WriteMethod};

pub use self::admin::{
    Cancellation, Effect, Fetch, FetchMode, FetchedMessage, Forecast, GroupHead, Holder, Holding, Hop, Loan,
    Peek, PeekedMessage, Progress, Proposal, Publication, Published, QueueSettings, Replay, SettingSource,
    Source, Struggler, Symptoms, Trial,
};
use self::drops::Drops;
use self::firehose::TracedDelivery;
pub use self::paging::ReadRequest;
use self::work::Agenda;
use crate::arrivals::Arrivals;
use crate::checkpoint::Snapshot;
use crate::connection::held::Delivery;
use crate::connection::{Clients, Wait};
use crate::counts::NodeCounts;
use crate::gate::Output;
use crate::ids::{BatchNumber, ChannelId, ConnectionId, Map, MessageId, QueueId, Set, Time};
use crate::log::{Batch, Urgency};
use crate::logins::Logins;
use crate::meter::{MESSAGE_STEPS, Meter};
use crate::name::Name;
use crate::notice::Notice;
use crate::queue::deduplication::Duplicate;
use crate::random::Random;
use crate::receipt;
use crate::record::{Change, Spared};
use crate::routing::Router;
use crate::settings::Settings;
use crate::state::State;
use crate::storage::Storage;
use crate::timers::Timers;

/// Why a command was not carried out.
#[derive(Debug)]
enum Refusal {
    Error(Exception),
    /// Nothing has changed, and the command is to be offered again.
    Wait(Wait),
}

impl From<Exception> for Refusal {
    fn from(exception: Exception) -> Self {
        Self::Error(exception)
    }
}

type Handled = Result<(), Refusal>;

/// One step of a broker is: `set_time`; any inputs (`connect`, `handle`, `sent`, `synced`, `loaded` and
/// so on); `work`; and then taking what has come of them (`take_outputs`, `take_notices`,
/// `take_batches`, `take_read`, `take_lookup`, `to_spill`). Another step is due at `next_deadline`.
pub struct Broker {
    settings: Settings,
    now: Time,
    state: State,
    storage: Storage,
    clients: Clients,
    agenda: Agenda,
    timers: Timers,
    random: Random,
    reply_addresses: Map<Name, ChannelId>,
    /// Why publishers are blocked, if they are.
    alarm: Option<String>,
    /// The size of the topology when the memory alarm was set, while it is.
    topology_bytes_at_alarm: Option<u64>,
    meter: Meter,
    notices: Vec<Notice>,
    drops: Drops,
    /// The messages that have lately been kept as undelivered, for having too many copies.
    kept_for_copies: Set<MessageId>,
    started_at: Time,
    counts: NodeCounts,
    arrivals: Arrivals,
    /// In a cell, so that a login to the management API is only a look, which waits for no disk.
    logins: RefCell<Logins>,
    // These hold nothing between commands. They are kept for their buffers.
    router: Router,
    targets: Vec<QueueId>,
    duplicates: Vec<(QueueId, Duplicate)>,
    settled: Vec<Delivery>,
    receipt_writer: receipt::Writer,
    traced_deliveries: Vec<TracedDelivery>,
}

impl Broker {
    /// Time has passed. An earlier one is ignored: only `shift_time` sets the broker's time back.
    pub fn set_time(&mut self, now: Time) {
        if now.0 / 1000 > self.now.0 / 1000 {
            self.arrivals.sample(self.state.last_sequence, self.now);
        }
        self.now = self.now.max(now);
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Every member of the cluster can now read the records of `level`.
    pub fn raise_feature_level(&mut self, level: crate::FeatureLevel) {
        self.settings.feature_level = self.settings.feature_level.max(level);
    }

    pub fn take_outputs(&mut self, emit: impl FnMut(ConnectionId, Output)) {
        self.clients.take_outputs(self.storage.log.durable(), emit);
    }

    pub fn take_notices(&mut self, notices: &mut Vec<Notice>) {
        notices.append(&mut self.notices);
    }

    /// The socket has taken these bytes.
    pub fn sent(&mut self, id: ConnectionId, parcel: Outbound) {
        let Some(connection) = self.clients.connections.get_mut(&id) else { return };
        connection.sent_bytes += parcel.len() as u64;
        let unsent_before = self.clients.gate.unsent_bytes();
        self.clients.gate.sent(&mut connection.outbox, parcel);
        // Before this connection's own consumers, so that the queues take turns.
        self.output_released(unsent_before);
        let connection = self.clients.connections.get_mut(&id).expect("it has just been found");
        let waits_for_reader = connection.waits_for == Some(Wait::Reader);
        if !connection.starved.is_empty() {
            self.feed_connection(id);
        }
        if waits_for_reader {
            self.clients.resume_one(id);
        }
    }

    /// Whether some output is held at the gate.
    pub fn awaits_sync(&self) -> bool {
        self.clients.gate.holds_output()
    }

    pub fn urgency(&self) -> Urgency {
        self.storage.log.urgency()
    }

    /// Moves what is to be journalled to `batches`. Each must become one entry.
    pub fn take_batches(&mut self, batches: &mut Vec<Batch>) {
        self.storage.log.take(batches);
    }

    /// The batches that were taken first are durable. This is what opens the gate.
    pub fn synced(&mut self, batches: &mut Vec<Batch>) {
        self.counts.disk.writes += batches.iter().map(|batch| batch.messages.len() as u64).sum::<u64>();
        self.storage.log.synced(batches);
        self.storage.bodies.trim(&self.storage.log);
        self.counts.synced(self.storage.log.durable(), self.now);
        self.capacity_returned();
    }

    /// The batch that must be durable before anyone is told of the present state.
    pub fn await_all(&mut self) -> BatchNumber {
        self.storage.log.await_all()
    }

    pub fn durable(&self) -> BatchNumber {
        self.storage.log.durable()
    }

    pub fn snapshot(&mut self) -> Snapshot {
        Snapshot::new(&self.state, self.storage.log.seal(), self.storage.rows.freeze())
    }

    /// Blocks publishers for the given reason, or lets them go on.
    pub fn set_alarm(&mut self, reason: Option<String>) {
        self.alarm = reason;
        if self.alarm.is_none() {
            self.unblock_publishers();
            self.revisit_stalled();
        }
    }

    /// Journals the change if it is durable, and makes it. The caller has checked that it can be made.
    fn commit(&mut self, change: Change) {
        if self.state.is_durable(&change) {
            self.storage.log.write_change(&change);
        }
        let removed_bytes = match &change {
            Change::QueueDeleted(id) | Change::Purged(id, Spared { is_reported: false, .. }) => {
                self.state.queues[id].contents.idle().bytes
            }
            _ => 0,
        };
        let bindings_before = self.state.footprint.bindings;
        let removed = self.state.apply(change).expect("a change is checked before it is made");
        self.meter.add(MESSAGE_STEPS * (1 + bindings_before.abs_diff(self.state.footprint.bindings)));
        self.storage.bodies.release_all(&removed, removed_bytes);
    }

    /// Sends a method that reports on the broker's state, once that state is durable.
    fn reply(&mut self, to: ChannelId, method: impl WriteMethod) {
        let stamp = self.storage.log.await_all();
        self.clients.line(to).send(stamp, method);
    }

    fn reply_unless(&mut self, no_wait: bool, to: ChannelId, method: impl WriteMethod) {
        if !no_wait {
            self.reply(to, method);
        }
    }

    /// Sends a method that concerns only the connection, which no restart could take back.
    fn reply_at_once(&mut self, to: ChannelId, method: impl WriteMethod) {
        self.clients.line(to).send(BatchNumber::default(), method);
    }
}
