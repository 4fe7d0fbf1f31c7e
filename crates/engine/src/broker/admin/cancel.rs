//! Cancelling the messages that wait in a delayed exchange. Their outcome is `purged`.

use leveret_amqp091::Exception;

use super::walk::{Progress, Source};
use crate::accounts::Access;
use crate::broker::Broker;
use crate::fate::Outcome;
use crate::queue::level::{MessageState, Place};
use crate::specs::Actor;

/// One request, which may take several calls of `Broker::cancel_delayed`.
#[derive(Debug)]
pub struct Cancellation {
    pub cancelled: u64,
    vhost: String,
    source: Source,
    message_id: Option<String>,
    last: Option<Place>,
}

impl Cancellation {
    /// Without a `message_id`, it is for all messages.
    pub fn new(vhost: &str, exchange: &str, message_id: Option<String>) -> Self {
        Self {
            cancelled: 0,
            vhost: vhost.into(),
            source: Source::Exchange(exchange.into()),
            message_id,
            last: None,
        }
    }
}

impl Broker {
    pub fn cancel_delayed(
        &mut self,
        actor: Actor<'_>,
        cancellation: &mut Cancellation,
    ) -> Result<Progress, Exception> {
        let id = self.readable_source(actor, &cancellation.vhost, &cancellation.source)?;
        // Every subscriber may read the exchange, but only those who publish there may take messages back.
        if let Source::Exchange(name) = &cancellation.source {
            self.permit_exchange(
                &self.caller_for(actor, &cancellation.vhost)?,
                Access::Write,
                name.as_bytes(),
            )?;
        }
        let Some(message_id) = &cancellation.message_id else {
            cancellation.cancelled = self.purge_messages(id);
            return Ok(Progress::Done);
        };
        let (found, progress) = self.walk(id, MessageState::Waiting, cancellation.last, usize::MAX);
        let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
        for (place, message) in found {
            let envelope = message.envelope();
            cancellation.last = Some(place);
            if envelope.message_id() == Some(message_id.as_bytes()) {
                queue.remove(&mut self.storage, place, envelope.body.len() as u32, Outcome::Purged);
                cancellation.cancelled += 1;
            }
        }
        self.agenda.add(queue);
        Ok(progress)
    }
}
