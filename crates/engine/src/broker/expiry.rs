//! Taking messages out of a queue because they have expired, or because it is too long.

use super::Broker;
use super::dispatch::SLICE;
use crate::fate::DeathReason;
use crate::ids::QueueId;
use crate::queue::level::MessageState;
use crate::timers::Timer;

impl Broker {
    /// Discards one slice of the expired messages, and sets the timer for the next.
    pub(super) fn expire(&mut self, id: QueueId) -> usize {
        let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
        if !queue.has_expiring_messages() && queue.contents.expiries.is_empty() {
            return 0;
        }
        let count_before = queue.contents.count();
        let mut done = queue.expire_out_of_turn(&mut self.storage, self.now, SLICE);
        if let Some(next) = queue.contents.expiries.first() {
            self.timers.fire_by(Timer::Messages(id), next.at);
        }
        for (index, state) in
            (0..queue.contents.levels().len()).flat_map(|it| MessageState::IDLE.map(|state| (it, state)))
        {
            while done < SLICE
                && let level = &queue.contents.levels()[index]
                && let Some(place) = level.first(state)
            {
                if let Some(deadline) = level.deadline(state).filter(|&deadline| deadline > self.now) {
                    self.timers.fire_by(Timer::Messages(id), deadline);
                    break;
                }
                let Some(message) = self.agenda.message_at_head(queue, &self.storage.bodies, place.id) else {
                    break;
                };
                let envelope = message.envelope();
                let (deadline, size) = (queue.deadline(message, envelope.ttl_ms), envelope.body.len() as u32);
                queue.contents.level(place.level).set_deadline(state, place.id, deadline);
                if deadline <= self.now {
                    queue.discard(&mut self.storage, place, size, DeathReason::Expired);
                    done += 1;
                }
            }
        }
        if queue.contents.count() < count_before {
            self.agenda.add(queue);
        }
        done
    }

    pub(super) fn drop_overflow(&mut self, id: QueueId) -> usize {
        let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
        let mut done = 0;
        while done < SLICE
            && queue.must_drop_head()
            && let Some(place) = queue.contents.head()
            && let Some(message) = self.agenda.message_at_head(queue, &self.storage.bodies, place.id)
        {
            let size = message.envelope().body.len() as u32;
            queue.discard(&mut self.storage, place, size, DeathReason::MaxLength);
            self.agenda.add(queue);
            done += 1;
        }
        done
    }
}
