//! An ack that comes after its message has timed out and died. The work was done, so the dead letter is
//! marked, and the ledger and the producer are told.

use super::Broker;
use crate::fate::Outcome;
use crate::ids::{MessageId, QueueId};
use crate::ledger::Ending;
use crate::queue::lapse::Died;
use crate::receipt::Receipt;
use crate::record::Event;

impl Broker {
    #[cold]
    pub(super) fn finish_late(&mut self, from: QueueId, id: MessageId, died: Died) {
        let letters =
            || died.letters.clone().flat_map(|it| [true, false].map(|stored| MessageId::new(it, stored)));
        for holder in &died.queues {
            let Some(queue) = self.state.queues.get_mut(holder) else { continue };
            for letter in letters() {
                if queue.contents.locate(letter).is_some() {
                    queue.record(&mut self.storage.log, letter, Event::FinishedLate);
                }
            }
        }
        let queue = self.state.queues.get_mut(&from).expect("the caller has found the queue");
        if let Some(keys) = &died.keys {
            queue.open_window(&mut self.storage, id, keys, Outcome::Acked, self.now);
        }
        let (message_id, outcome) = (died.message_id.as_deref(), Outcome::Acked);
        if let Some((ledger, message_id)) = queue.ledger.as_mut().zip(message_id) {
            ledger.corrected(
                &mut self.storage,
                id,
                message_id,
                Ending { outcome, set_aside_in: None },
                self.now,
            );
        }
        if let Some(request) = &died.receipt {
            let receipt =
                Receipt { message_id, outcome: outcome.name(), is_late: true, ..Receipt::default() };
            self.send_receipt_from(from, request, receipt);
        }
    }
}
