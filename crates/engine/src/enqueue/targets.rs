//! The queues that a message has been routed to, and what they would do with it.

use leveret_model::{Envelope, ExchangeId, QueueId};

use crate::meter::MESSAGE_STEPS;
use crate::queue::deduplication::Duplicate;
use crate::queue::table::Queues;
use crate::routing::budget::OverLimit;
use crate::routing::exchanges::Exchanges;
use crate::routing::router::QueueIds;
use crate::routing::unroutable::OnUnroutable;
use crate::runtime::{Alarms, Context};
use crate::state::State;
use crate::storage::Storage;

const MAX_COPIES_LOG2_UNDER_ALARM: u8 = 2;

#[derive(Debug, Default)]
pub(crate) struct Targets {
    /// Those that are to get the message.
    pub queues: QueueIds,
    /// Those that hold its deduplication key.
    pub duplicates: Vec<(QueueId, Duplicate)>,
    /// The exchanges that are to remember it.
    pub histories: Vec<ExchangeId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Admission {
    /// Some queue needs the message in the journal.
    pub stored: bool,
    /// Some queue is full.
    pub refused: bool,
    /// Some queue deduplicates or has a ledger.
    pub writes_index: bool,
}

/// Serves a full queue's consumers, who may make room. Deliveries are otherwise made after a run of arrivals.
pub(crate) type MakeRoom<'a> = &'a mut dyn FnMut(&mut State, &mut Context, QueueId);

#[inline]
pub(crate) fn route(
    state: &State,
    cx: &mut Context,
    exchange: ExchangeId,
    envelope: &Envelope<'_>,
) -> Result<Targets, OverLimit> {
    let queues = state.with_topology(|topology| cx.router.route(topology, exchange, envelope, &cx.meter))?;
    cx.meter.add(MESSAGE_STEPS * queues.len() as u64);
    Ok(Targets { queues, duplicates: Vec::new(), histories: cx.router.take_histories() })
}

impl Targets {
    pub fn only(queue: QueueId) -> Self {
        Self { queues: [queue].into_iter().collect(), ..Self::default() }
    }

    /// Whether routing found no queue at all.
    #[inline]
    pub fn is_unroutable(&self) -> bool {
        self.queues.is_empty() && self.duplicates.is_empty()
    }

    #[inline(always)]
    pub fn admission(
        &self,
        state: &mut State,
        cx: &mut Context,
        envelope: &Envelope<'_>,
        make_room: MakeRoom<'_>,
    ) -> Admission {
        let (mut admission, size) = (Admission::default(), envelope.body.len() as u64);
        for &id in &self.queues {
            let mut queue = &state.queues[id];
            let mut refuses = queue.length_limits().refuse(1, size);
            if refuses {
                make_room(state, cx, id);
                queue = &state.queues[id];
                refuses = queue.length_limits().refuse(1, size);
            }
            admission.refused |= refuses;
            admission.writes_index |= queue.rules().deduplication.is_some() || queue.ledger().is_some();
            admission.stored |= queue.stores(&cx.storage.journal, envelope)
                && (!refuses || queue.rules().dead_letters_refusals());
        }
        admission
    }

    /// What `admission` says of `stored`, where no queue is to refuse the message.
    pub fn any_stores(&self, queues: &Queues, cx: &Context, envelope: &Envelope<'_>) -> bool {
        self.queues.iter().any(|&id| queues[id].stores(&cx.storage.journal, envelope))
    }
}

impl Admission {
    /// Whether a publish must wait for the disk, counting the index rows and the receipt that it may bring.
    #[inline]
    pub fn must_wait(self, storage: &Storage, envelope: &Envelope<'_>) -> bool {
        storage.is_behind(self.stored)
            || ((self.writes_index || envelope.owes_receipt)
                && (storage.is_behind(true) || storage.is_far_behind()))
    }
}

/// Whether a message that goes on by itself, to this many queues, must wait for an alarm to end. Its copies
/// would fill what the alarm protects. Those with few copies go on, as they may free what they take.
pub(crate) fn waits_for_alarm(alarms: &Alarms, envelope: &Envelope<'_>, queues: usize) -> bool {
    alarms.reason.is_some() && envelope.copies_log2_in(queues) > MAX_COPIES_LOG2_UNDER_ALARM
}

/// What the exchange does with a message that it has no route for.
pub(crate) fn on_unroutable(exchanges: &Exchanges, cx: &Context, exchange: ExchangeId) -> OnUnroutable {
    exchanges[exchange].on_unroutable(cx.settings.on_unroutable)
}
